// Ranks are forked from the test process, and must not inherit Catch2's signal handlers.

#if UVCOLL_CATCH_VERSION >= 3
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <pthread.h>

#include <csignal>

int main(int argc, char** argv) {
  ::pthread_atfork(nullptr, nullptr, [] {
    for (const int signal : {SIGINT, SIGILL, SIGFPE, SIGSEGV, SIGTERM, SIGABRT}) {
      (void)std::signal(signal, SIG_DFL);
    }
  });
  return Catch::Session().run(argc, argv);
}

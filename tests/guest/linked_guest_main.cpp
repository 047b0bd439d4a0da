// `linked_guest STATUS`: see linked_guest.cpp.

#include <cstdlib>

extern "C" int leave_rank_0_waiting(int status);

int main(int /*argc*/, char** argv) {
  return leave_rank_0_waiting(static_cast<int>(std::strtol(argv[1], nullptr, 10)));
}

#pragma once

#include <exception>
#include <memory>
#include <uvcoll/detail/pending.hpp>

#include "engine/request.hpp"

namespace uvcoll::detail {

class Runtime;

/// What lies behind a future: a call's request, or a result derived from other futures.
///
/// It has two ends. The future's end owns it, unless that is dropped or given a continuation before
/// the result is there; then `Completions` does. The runtime's lock guards it.
struct FutureState : Request {
  std::shared_ptr<Runtime> runtime;
  std::unique_ptr<Continuation> continuation;
  std::exception_ptr error;  // What a continuation threw; a call fails with `failure` instead.
  FutureState* dependent = nullptr;  // Until this is ready: the derived result that waits for it.
  bool ready = false;
  bool borrows = false;
  bool dropped = false;
  bool sourceless = false;  // Its runtime is a guess, until it depends on something.
};

}  // namespace uvcoll::detail

#pragma once

// IWYU pragma: begin_exports
#include <uvcoll/array.hpp>
#include <uvcoll/bounds.hpp>
#include <uvcoll/comm.hpp>
#include <uvcoll/connect.hpp>
#include <uvcoll/errors.hpp>
#include <uvcoll/float16.hpp>
#include <uvcoll/future.hpp>
#include <uvcoll/init.hpp>
#include <uvcoll/log.hpp>
#include <uvcoll/message.hpp>
#include <uvcoll/options.hpp>
#include <uvcoll/promise.hpp>
#include <uvcoll/retry.hpp>
#include <uvcoll/spawn.hpp>
#include <uvcoll/strided.hpp>
#include <uvcoll/task.hpp>
#include <uvcoll/types.hpp>
// IWYU pragma: end_exports

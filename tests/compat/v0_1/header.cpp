// Compiled once for each public header: it stands alone, and still declares what it did.

#if defined(HEADER_array)
#include <uvcoll/array.hpp>
using uvcoll::Array;
#elif defined(HEADER_bounds)
#include <uvcoll/bounds.hpp>
using uvcoll::Bounds, uvcoll::chunk_bounds;
#elif defined(HEADER_comm)
#include <uvcoll/comm.hpp>
using uvcoll::Comm, uvcoll::Array, uvcoll::Bounds, uvcoll::Future, uvcoll::Op;
#elif defined(HEADER_errors)
#include <uvcoll/errors.hpp>
using uvcoll::Error, uvcoll::UsageError, uvcoll::MismatchError, uvcoll::DeadlockError,
    uvcoll::TimeoutError, uvcoll::PeerError, uvcoll::RankError;
#elif defined(HEADER_float16)
#include <uvcoll/float16.hpp>
using uvcoll::float16, uvcoll::bfloat16;
#elif defined(HEADER_future)
#include <uvcoll/future.hpp>
using uvcoll::Future, uvcoll::when_all;
#elif defined(HEADER_init)
#include <uvcoll/init.hpp>
using uvcoll::init, uvcoll::Comm, uvcoll::Options;
#elif defined(HEADER_options)
#include <uvcoll/options.hpp>
using uvcoll::Options, uvcoll::Mode, uvcoll::Algorithm, uvcoll::Transport, uvcoll::Progress,
    uvcoll::to_string;
#elif defined(HEADER_spawn)
#include <uvcoll/spawn.hpp>
using uvcoll::spawn, uvcoll::Comm, uvcoll::Options;
#elif defined(HEADER_task)
#include <uvcoll/task.hpp>
using uvcoll::Task, uvcoll::Future, uvcoll::when_all;
#elif defined(HEADER_types)
#include <uvcoll/types.hpp>
using uvcoll::DType, uvcoll::Op, uvcoll::Number, uvcoll::Plain, uvcoll::dtype_of, uvcoll::size_of,
    uvcoll::to_string;
#else
#error "Define one of the HEADER_ macros."
#endif

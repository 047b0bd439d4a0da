// The files that every call goes through, compiled as one so that they inline into each other. That
// takes a fifth off the smallest calls, with no need for link-time optimisation in users' builds.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "collectives/execution.cpp"
#include "collectives/reduction.cpp"
#include "loop/comm.cpp"
#include "loop/engine/call_queue.cpp"
#include "loop/engine/call_runner.cpp"
#include "loop/engine/correspondent.cpp"
#include "loop/engine/engine.cpp"
#include "loop/engine/inbox.cpp"
#include "loop/engine/message_stream.cpp"
#include "loop/engine/outbox.cpp"
#include "loop/engine/request.cpp"
#include "loop/engine/validation.cpp"
#include "loop/pending.cpp"
#include "loop/runtime.cpp"
// NOLINTEND(bugprone-suspicious-include)

#pragma once

// Marks what the shared library exports: the public API, and what its templates call.
#define UVCOLL_EXPORT __attribute__((visibility("default")))

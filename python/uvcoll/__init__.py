"""Asynchronous all-reduce and the other collectives for processes on CPUs.

    def work(comm):
        return comm.all_reduce(numpy.full(3, comm.rank)).result()

    uvcoll.spawn(4, work)

`import uvcoll.torch` registers the backend "uvcoll" with torch.distributed.
"""

from ._core import Comm, Future, __version__, chunk_bounds, wait_any
from ._retry import retry_on_loss
from ._start import Rendezvous, connect, init, spawn
from ._support import Memory, Message, Received
from .errors import (
    CancelledError,
    DeadlockError,
    Error,
    MismatchError,
    PeerError,
    RankError,
    TimeoutError,
    UsageError,
)

__all__ = [
    "CancelledError",
    "Comm",
    "DeadlockError",
    "Error",
    "Future",
    "Memory",
    "Message",
    "MismatchError",
    "PeerError",
    "RankError",
    "Received",
    "Rendezvous",
    "TimeoutError",
    "UsageError",
    "__version__",
    "chunk_bounds",
    "connect",
    "init",
    "retry_on_loss",
    "spawn",
    "wait_any",
]

# Tracebacks and help then show the names that users write.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

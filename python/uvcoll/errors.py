"""The errors that uvcoll raises. All but UsageError and CancelledError fail the whole job."""

import builtins
from typing import Any


class Error(RuntimeError):
    """The base of them all."""


class UsageError(Error, ValueError):
    """A bad argument, raised by the call itself before anything is sent. The group stays usable."""


class CancelledError(Error):
    """From the future of a receive that `cancel` has withdrawn. The job goes on."""


class MismatchError(Error):
    """Ranks posted different calls."""


class DeadlockError(Error):
    """Writes under the mode "send_first" provably block each other."""


class TimeoutError(Error, builtins.TimeoutError):
    """A limit of the job's ran out; or that of one wait, after which the call goes on."""


class PeerError(Error):
    """Another rank died, left or failed. `rank` is its number in the whole job."""

    def __init__(self, message: str, rank: int) -> None:
        super().__init__(message)
        self.rank = rank

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.rank), vars(self)


class RankError(Error):
    """From `spawn`: `rank` failed first, and the other ranks' calls failed with `cause`."""

    def __init__(self, message: str, rank: int, cause: Error | None = None) -> None:
        super().__init__(message)
        self.rank = rank
        self.cause = cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.rank), vars(self)

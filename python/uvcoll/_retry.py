"""The loop of a program that goes on without its lost ranks."""

from collections.abc import Callable
from typing import TypeVar

from ._core import Comm, RetryPolicy
from .errors import Error, PeerError, TimeoutError

T = TypeVar("T")


def retry_on_loss(comm: Comm, fn: Callable[[Comm], T]) -> T:
    """Runs `fn(comm)` and closes the job, starting again with `regroup`'s Comm after each loss.

    So `fn` begins by finding out how far the ranks have come, and is run again even after it has
    returned, if another rank may still need this one. The result is that of its last return.

    The PeerError or TimeoutError is raised after all without the option `survive`, or if three
    regroups in a row have lost no rank.
    """
    policy = RetryPolicy()
    results: list[T] = []
    while True:
        try:
            results = [fn(comm)]
            comm.close().result()
            return results[0]
        except (PeerError, TimeoutError):
            if not policy.allows_retry(comm):
                raise
        try:
            comm = comm.regroup().result()
        except Error:
            if not results:
                raise
            return results[0]  # Nobody that is left can need this rank.

"""How a job begins."""

import contextlib
import inspect
import pickle
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple, TypeVar, overload

from . import _core
from ._core import Comm
from ._exit import ExitHooks
from ._support import as_setting
from .errors import UsageError

T = TypeVar("T")

_exit_hooks = ExitHooks(_core.stop_callbacks, _core.leave_jobs)


class Rendezvous(NamedTuple):
    """Where ranks meet: rank 0's "HOST:PORT", and for several hosts the secret that they share."""

    address: str
    token: str = ""
    interface: str = ""


def _settings(options: dict[str, object]) -> dict[str, str]:
    return {name: as_setting(value) for name, value in options.items()}


def init(**options: object) -> Comm:
    """Joins the job that a launcher started. With no launcher, it makes a world of one.

    `options` have the names of the fields of C++'s `Options`, and override the UVCOLL_* variables.
    Times are seconds, timedeltas, or text such as "500ms".
    """
    _exit_hooks.before_joining()
    return _core.init(_settings(options))


def connect(
    rank: int,
    world: int,
    where: Rendezvous | str | Callable[[str], Iterable[str]],
    **options: object,
) -> Comm:
    """Makes a new job with no launcher.

    `where` is a Rendezvous, or just its address; or an exchange, which takes this rank's text and
    returns every rank's, by rank. `options` are as for `init`.
    """
    _exit_hooks.before_joining()
    if isinstance(where, str):
        where = Rendezvous(where)
    if isinstance(where, Rendezvous):
        return _core.connect_at(rank, world, *where, _settings(options))
    if not callable(where):
        raise UsageError(f"connect: {where!r} is no Rendezvous, address or function")
    exchange = where

    def checked_exchange(mine: str) -> list[str]:
        texts = exchange(mine)
        if isinstance(texts, Iterable):
            texts = list(texts)
            if all(isinstance(text, str) for text in texts):
                return texts
        raise UsageError("connect: the exchange must return a str for each rank")

    return _core.connect_through(rank, world, checked_exchange, _settings(options))


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # None, broken or closed.
            stream.flush()


def _run_rank(fn: Callable[[Comm], Any], comm: Comm) -> bytes | tuple[str, str]:
    try:
        result = fn(comm)
        if isinstance(result, _core.Future):
            result = result.result()
        elif inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        _core.stop_callbacks()
        return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
    except BaseException as error:
        # This keeps the frames, whose groups would otherwise close before the cause is reported.
        sys.last_value = error
        text = f"{error}\n{traceback.format_exc().rstrip()}"
        return type(error).__name__, text.encode(errors="backslashreplace").decode()
    finally:
        _flush_output()


@overload
def spawn(world: int, fn: Callable[[Comm], Awaitable[T]], **options: object) -> list[T]: ...


@overload
def spawn(world: int, fn: Callable[[Comm], T], **options: object) -> list[T]: ...


def spawn(world: int, fn: Callable[[Comm], Any], **options: object) -> list[Any]:
    """Forks `world` processes that each run `fn(comm)`, and returns their results by rank.

    Results are pickled, and `fn` is not. It may be a coroutine function, or return a Future. The
    first failure ends the other ranks, and raises a RankError with that rank's traceback. The
    option `run_timeout` limits the whole, by default to 60 s.

    With `survive=True` a failure ends nobody, and the results are those of the ranks that returned.
    """
    if not callable(fn):
        raise UsageError(f"spawn: {fn!r} is no function")
    _flush_output()  # Or each rank would write it again.
    pickles = _core.spawn(world, lambda comm: _run_rank(fn, comm), _settings(options))
    return [pickle.loads(result) for result in pickles]

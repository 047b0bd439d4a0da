"""What the compiled module leaves to Python, none of it on the path of an ordinary call."""

from __future__ import annotations

import contextlib
import datetime
import importlib
import math
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from . import _core
from .errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from ._core import Future

T = TypeVar("T")


class Message(NamedTuple):
    """What `recv_any` yields."""

    source: int
    values: NDArray[Any]


class Received(NamedTuple):
    """What `recv_any` yields with `out`."""

    source: int
    count: int  # type: ignore[assignment]  # It hides the method of tuples.


class Memory:
    """Makes arrays that the host's other ranks can read, which spares calls with `out` a copy."""

    def __init__(self, allocate: Callable[[int], NDArray[np.uint8]]) -> None:
        self._allocate = allocate

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
        """As `numpy.empty`."""
        like = np.broadcast_to(np.empty((), dtype), shape)
        if like.dtype.hasobject:
            raise UsageError(f"memory: the dtype {like.dtype} has references to objects")
        return np.ndarray(like.shape, like.dtype, self._allocate(like.nbytes))

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
        """As `numpy.zeros`."""
        array = self.empty(shape, dtype)
        array[...] = np.zeros((), dtype)
        return array

    def array(self, values: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
        """A copy of `values`, as `numpy.array` makes it."""
        given = np.asarray(values, dtype)
        array = self.empty(given.shape, given.dtype)
        array[...] = given
        return array


def _from_dlpack(given: Any) -> NDArray[Any]:
    if getattr(given, "is_neg", bool)():  # PyTorch exports such a view without its sign.
        raise BufferError("it is a negative view; use resolve_neg()")
    try:
        return np.from_dlpack(given)
    except (BufferError, RuntimeError):
        if (bits := _core.bfloat16_bits(given)) is None:
            raise
    if (dtype := foreign_dtype(2, True)).name != "bfloat16":
        raise BufferError("for bfloat16, install ml_dtypes")
    return bits.view(dtype)


def as_ndarray(given: Any, name: str, writes: bool) -> NDArray[Any]:
    """`given` is no NumPy array. What is to be written must be the same memory."""
    kind = type(given).__name__
    if given is None:
        raise UsageError(f"{name} is None")
    if isinstance(given, str):
        raise UsageError(f"{name} is a str; encode it")
    try:
        if hasattr(given, "__dlpack__"):
            return _from_dlpack(given)
        if not isinstance(given, np.generic):
            with contextlib.suppress(TypeError):
                return np.asarray(memoryview(given))
        if not writes:
            return np.asarray(given)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"{name} is a {kind} that NumPy cannot take: {error}") from error
    raise UsageError(f"{name} is a {kind}, which has no memory to write to")


def foreign_dtype(size: int, is_bfloat16: bool) -> np.dtype[Any]:
    """For received elements that are none of NumPy's numbers."""
    if is_bfloat16:
        with contextlib.suppress(ImportError):
            return np.dtype(importlib.import_module("ml_dtypes").bfloat16)  # type: ignore
    return np.dtype((np.void, size))


def as_setting(value: object) -> str:
    """An option's value as its variable would have it."""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, range) and value.step == 1:
        value = (value.start, value.stop - 1)
    if isinstance(value, (tuple, list)):
        return "-".join(map(str, value))
    if value is None or value == math.inf:
        return "0"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return np.format_float_positional(float(value), trim="-")
    return str(value)


def is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and error.code in (None, 0)


async def await_result(future: Future[T], has_thread: bool) -> T:
    import asyncio  # It takes longer to import than all the rest.

    loop = asyncio.get_running_loop()
    done = asyncio.Event()

    def wake(_: Future[T]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(done.set)

    try:
        if has_thread and not future.done():
            future.add_done_callback(wake)
            await done.wait()
        while not future.done():
            await asyncio.sleep(0.001)
    except asyncio.CancelledError:
        future._give_up()
        raise
    return future.result()

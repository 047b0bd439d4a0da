"""Messages that came just as their receive was given up. The next receives get them."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._support import Message, Received
from .errors import Error, MismatchError

if TYPE_CHECKING:
    from numpy.typing import NDArray

ANY_SOURCE = -1


class Unread:
    """`take` waits for the receive, which has been matched, and returns what it yields."""

    def __init__(
        self, take: Callable[[], Any], source: int, tag: int, number: int, out: NDArray[Any] | None
    ) -> None:
        self.tag, self.number = tag, number
        self._take, self._source, self._out = take, source, out
        self._message: Message | None = None

    def message(self) -> Message:
        if self._message is None:
            value = self._take()
            source, got = value if self._source == ANY_SOURCE else (self._source, value)
            self._message = Message(source, got if self._out is None else self._out.flat[:got])
        return self._message


def put_back(unread: list[Unread], take: Callable[[], Any], is_done: bool, *receive: Any) -> None:
    entry = Unread(take, *receive)
    with contextlib.suppress(Error):  # One that failed or was cancelled has no message.
        if is_done:  # The program is about to get `out` back.
            entry.message()
        bisect.insort(unread, entry, key=lambda each: each.number)


def take_unread(
    unread: list[Unread], source: int, tag: int, out: NDArray[Any] | None
) -> tuple[int, Any] | None:
    """The message's number and what the receive yields, or None if that has to be posted."""
    for entry in list(unread):
        try:
            if entry.tag != tag or source not in (entry.message().source, ANY_SOURCE):
                continue
        except Error:  # The job has failed, as the receive will find.
            return None
        sender, values = entry.message()
        if out is not None and (out.dtype != values.dtype or out.size < values.size):
            raise MismatchError(
                f"rank {sender} sent {values.size} {values.dtype} with tag {tag}, "
                f"but out has room for {out.size} {out.dtype}"
            )
        try:
            unread.remove(entry)
        except ValueError:  # Another thread has taken it.
            continue
        if out is None:
            return entry.number, Message(sender, values) if source == ANY_SOURCE else values
        out.flat[: values.size] = values.flat
        return entry.number, Received(sender, values.size) if source == ANY_SOURCE else values.size
    return None

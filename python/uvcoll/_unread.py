"""Messages that came just as their receive was given up. The next receives get them."""

from __future__ import annotations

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
        self, take: Callable[[], Any], done: bool, source: int, tag: int, out: NDArray[Any] | None
    ) -> None:
        self.tag = tag
        self._take, self._source, self._out = take, source, out
        self._message: Message | None = None
        if done:  # The program is about to get `out` back.
            with contextlib.suppress(Error):
                self.message()

    def message(self) -> Message:
        if self._message is None:
            value = self._take()
            source, got = value if self._source == ANY_SOURCE else (self._source, value)
            self._message = Message(source, got if self._out is None else self._out.flat[:got])
        return self._message


def take_unread(unread: list[Unread], source: int, tag: int, out: NDArray[Any] | None) -> Any:
    """What a receive with these arguments yields, or None if it has to be posted."""
    for entry in list(unread):
        try:
            fits = entry.tag == tag and source in (ANY_SOURCE, entry.message().source)
        except Error:  # The job has failed, as the receive will find.
            return None
        if not fits or entry not in unread:  # Another thread may have had the GIL.
            continue
        sender, values = entry.message()
        if out is not None and (out.dtype != values.dtype or out.size < values.size):
            raise MismatchError(
                f"rank {sender} sent {values.size} {values.dtype} with tag {tag}, "
                f"but out has room for {out.size} {out.dtype}"
            )
        unread.remove(entry)
        if out is None:
            return Message(sender, values) if source == ANY_SOURCE else values
        out.flat[: values.size] = values.flat
        return Received(sender, values.size) if source == ANY_SOURCE else values.size
    return None

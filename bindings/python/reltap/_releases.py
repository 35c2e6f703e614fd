"""Releases, gathered by the library and read later."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import errno
import functools
import os
import threading
from collections.abc import Callable
from typing import NamedTuple

from . import _abi
from ._buffers import address_and_length
from ._handle import Handle


class Coverage(NamedTuple):
    """Which releases are heard. `man reltap_get_coverage` explains the fields."""

    cacheable: int
    reason: str
    sources: int
    ways: int
    late: int
    needed: int


class _Range(ctypes.Structure):
    _fields_ = (("address", ctypes.c_uint64), ("length", ctypes.c_uint64))


# Two words are passed as a struct of them is. That lets list.append itself take each range, so no
# bytecode runs in which a KeyboardInterrupt could lose one.
_TakeRange = ctypes.CFUNCTYPE(None, _Range)


class Releases(Handle):
    """Ranges of addresses that have been released. `select` and `selectors` can wait on it.

    Where a method takes a buffer, it also takes a `range` of addresses, as `reltap.span` gives.
    """

    def __init__(self, session: Handle, *, watched: bool) -> None:
        core = _abi.core()
        with contextlib.ExitStack() as undo:
            self._backlog = _abi.make(core.reltap_backlog_open)
            undo.callback(core.reltap_backlog_close, self._backlog)
            options = _abi.reltap_subscribe_options(
                flags=_abi.RELTAP_SUBSCRIBE_WATCHED if watched else 0, backlog=self._backlog
            )
            self._draining = threading.Lock()
            self._waiters: set[Callable[[], object]] = set()
            super().__init__(
                _abi.make(core.reltap_subscribe, session._pointer, ctypes.byref(options)), session
            )
            undo.pop_all()

    def watch(self, buffer: object) -> bool:
        """Asks to hear when any of its pages go.

        False means that it is not watched and must not be cached: it is being released, or is a
        file's or shared memory, which another process can cut unheard.
        """
        watch = _abi.core().reltap_watch_checked
        try:
            self._call(lambda it: watch(it, *address_and_length(buffer), None))
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.ENODEV, errno.ENOTSUP):
                raise
            return False
        return True

    def unwatch(self, buffer: object) -> None:
        """Ends one watch of the same pages. A release does not end it."""
        self._call(lambda it: _abi.core().reltap_unwatch(it, *address_and_length(buffer)))

    def overlaps(self, buffer: object) -> bool:
        """Whether a release of any of it is waiting to be drained."""
        overlaps = _abi.core().reltap_backlog_overlaps
        return bool(self._call(lambda _: overlaps(self._backlog, *address_and_length(buffer))))

    def drain(self) -> list[range]:
        """Takes what has been released since the last drain.

        A range that starts at 0 means that anything may have been: ask for `coverage` again.
        """
        taken: list[_Range] = []

        def take(_: int) -> None:
            with self._draining:
                _abi.core().reltap_backlog_drain(self._backlog, _TakeRange(taken.append), None)

        self._call(take)
        return [range(each.address, each.address + each.length) for each in taken]

    def fileno(self) -> int:
        """A descriptor that is readable while there is something to drain. Do not read it."""
        return int(self._call(lambda _: _abi.core().reltap_backlog_descriptor(self._backlog)))

    async def wait(self) -> list[range]:
        """Waits in asyncio until something has been released, and drains it."""
        loop = asyncio.get_running_loop()
        while not (ranges := self.drain()):
            readable = asyncio.Event()
            descriptor = os.dup(self.fileno())  # a loop allows one reader for each number
            waker = functools.partial(loop.call_soon_threadsafe, readable.set)
            self._waiters.add(waker)
            try:
                loop.add_reader(descriptor, readable.set)
                await readable.wait()
            finally:
                self._waiters.remove(waker)
                loop.remove_reader(descriptor)
                os.close(descriptor)
        return ranges

    def coverage(self) -> Coverage:
        """Tests which releases are heard."""
        answer = _abi.reltap_coverage()
        self._call(lambda it: _abi.core().reltap_get_coverage(it, ctypes.byref(answer)))
        return Coverage(*answer.read(Coverage._fields))

    def _end(self) -> None:
        _abi.core().reltap_unsubscribe(self._pointer)
        _abi.core().reltap_backlog_close(self._backlog)
        for wake in list(self._waiters):
            with contextlib.suppress(RuntimeError):  # its loop has been closed
                wake()

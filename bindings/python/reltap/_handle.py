"""Handles that are closed once, never under a running call, and at the latest at exit."""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

_Self = TypeVar("_Self", bound="Handle")

# Nothing here takes a lock, since a finalizer or a fork may come at any point. Each step is one
# operation on a dict or a set, and those are atomic.
_open: dict[Handle, None] = {}  # oldest first


class ClosedError(ValueError):
    """A call on what has been closed, as a file would raise it."""


class Handle:
    """A handle of the library's. It is a context manager, and closes with its parent."""

    def __init__(self, pointer: int, parent: Handle | None) -> None:
        self._pointer = pointer
        self._parent = parent
        self._closing = False
        self._unended = True  # taken away by the one thread that ends it
        self._calls: set[int] = set()  # the threads that are in a call
        _open[self] = None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")

    def close(self) -> None:
        """Ends it, once other threads' calls on it have returned. It may be repeated."""
        self._close(math.inf)

    def _end(self) -> None:
        raise NotImplementedError

    def _is_in_call(self) -> bool:
        return threading.get_ident() in self._calls

    def _call(self, act: Callable[[int], Any], *, closing: bool = False) -> Any:
        """Gives act(pointer). Ctrl-C could keep a context manager from ever ending the call."""
        name, thread = type(self).__name__, threading.get_ident()
        if thread in self._calls:
            raise RuntimeError(f"the {name} was called from inside one of its own calls")
        try:
            self._calls.add(thread)
            if self._closing and not closing:
                raise ClosedError(f"the {name} is closed")
            return act(self._pointer)
        finally:
            self._calls.discard(thread)

    def _end_once(self, _pointer: int) -> None:
        if self.__dict__.pop("_unended", False):
            try:
                self._end()
            finally:
                del _open[self]

    def _children(self) -> list[Handle]:
        return [child for child in reversed(list(_open)) if child._parent is self]

    def _close(self, deadline: float) -> bool:
        if any(handle._is_in_call() for handle in (self, *self._children())):
            raise RuntimeError(f"the {type(self).__name__} was closed from inside a call")
        self._closing = True
        while self._calls:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        if not all(child._close(deadline) for child in self._children()):
            return False
        self._call(self._end_once, closing=True)
        while self in _open:  # another thread is ending it
            time.sleep(0.001)
        return True


@atexit.register
def _close_all() -> None:
    # A daemon thread may be stuck in a call. What stays open then is harmless, for the library
    # calls Python only inside calls from Python.
    deadline = time.monotonic() + 2
    for handle in reversed(list(_open)):
        handle._close(deadline)


def _forget_other_threads() -> None:
    for handle in list(_open):
        handle._calls &= {threading.get_ident()}
        if not hasattr(handle, "_unended"):
            del _open[handle]


os.register_at_fork(after_in_child=_forget_other_threads)

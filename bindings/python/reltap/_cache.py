"""The registration cache."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import dataclasses
import errno
import itertools
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _abi
from ._buffers import Export, address_and_length
from ._handle import ClosedError, Handle


@dataclasses.dataclass
class Registration:
    """Whole pages to register. The register function may set `key` and `handle` as it likes."""

    address: int
    length: int
    access: int
    key: int = 0
    handle: Any = None


class CacheStatistics(NamedTuple):
    """`man reltap_cache_open` explains the fields."""

    caching: int
    reason: str
    regions: int
    bytes: int
    hits: int
    misses: int
    uncached: int
    refused: int
    registrations: int
    deregistrations: int
    failures: int
    failed_deregistrations: int
    merges: int
    evictions: int
    invalidations: int
    overflows: int


class Region:
    """A hold on the registration that covers a buffer, which meanwhile cannot be freed or resized.

    The hold ends with a `with` block, by `close`, or when this object is collected.
    """

    def __init__(self, registration: Registration, put: Callable[[], None]) -> None:
        self.address = registration.address
        self.length = registration.length
        self.access = registration.access
        self.key = registration.key
        self.handle = registration.handle
        self._put = weakref.finalize(self, put)
        self._put.atexit = False

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the hold. It may be repeated."""
        self._put()


class Registrar:
    """What a cache registers with: two C functions and their data."""

    def __init__(self, register: Any, deregister: Any, data: int = 0) -> None:
        self.functions = register, deregister
        self.data = data
        self.failures: collections.deque[str] = collections.deque()  # yet to be warned of

    def describe(self, region: _abi.reltap_region) -> Registration | None:
        """What a get has found, or None if it was never really registered."""
        return Registration(region.address, region.length, region.access, region.key)

    def take_exception(self) -> BaseException | None:
        """What the register function last raised on this thread."""
        return None

    def close(self) -> None:
        """Runs after the cache has closed."""


class UringRegistrar(Registrar):
    def __init__(self, ring: int, entries: int) -> None:
        uring = _abi.uring()
        options = _abi.reltap_uring_options(entries=_abi.unsigned("entries", entries, 32))
        super().__init__(
            uring.reltap_uring_register,
            uring.reltap_uring_deregister,
            _abi.make(uring.reltap_uring_open_descriptor, ring, ctypes.byref(options)),
        )

    def close(self) -> None:
        _abi.uring().reltap_uring_close(self.data)


class PythonRegistrar(Registrar):
    def __init__(
        self,
        register: Callable[[Registration], object],
        deregister: Callable[[Registration], object],
    ) -> None:
        if not callable(register) or not callable(deregister):
            raise TypeError("a cache needs a register function and a deregister function")
        self._register, self._deregister = register, deregister
        self._made: dict[int, Registration] = {}  # by the region's `handle`
        self._numbers = itertools.count(1)
        self._raised: dict[int, BaseException] = {}  # by thread
        parameters = ctypes.POINTER(_abi.reltap_region), ctypes.c_void_p
        super().__init__(
            ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(self._on_register),
            ctypes.CFUNCTYPE(None, *parameters)(self._on_deregister),
        )

    def describe(self, region: _abi.reltap_region) -> Registration | None:
        # A signal's exception can leave _on_register outside its `try`, with any result.
        return self._made.get(region.handle)

    def take_exception(self) -> BaseException | None:
        return self._raised.pop(threading.get_ident(), None)

    def _on_register(self, pointer: Any, _data: object) -> int:
        try:
            region = pointer.contents
            registration = Registration(region.address, region.length, region.access)
            self._register(registration)
            region.handle = number = next(self._numbers)
            self._made[number] = registration
        except BaseException as error:  # noqa: BLE001 - `get` raises it again
            self._raised[threading.get_ident()] = error
            number = error.errno or 0 if isinstance(error, OSError) else 0
            return -number if 0 < number < 4096 else -errno.EIO
        return 0

    def _on_deregister(self, pointer: Any, _data: object) -> None:
        try:
            if registration := self._made.pop(pointer.contents.handle, None):
                self._deregister(registration)
        except BaseException as error:  # noqa: BLE001 - it cannot pass through C
            message = "".join(traceback.format_exception_only(type(error), error)).strip()
            self.failures.append(message)
            _abi.core().reltap_set_error(errno.EIO, message.encode(errors="replace"))


class Cache(Handle):
    """Registers memory once, and forgets it when it is released. Any thread may use it."""

    def __init__(
        self, session: Handle, registrar: Registrar, options: _abi.reltap_cache_options
    ) -> None:
        self._registrar = registrar
        self._holds: dict[Export, int] = {}  # the region that each one holds
        self._to_put: collections.deque[Export] = collections.deque()
        options.register_region, options.deregister_region = (
            ctypes.cast(function, ctypes.c_void_p) for function in registrar.functions
        )
        options.data = registrar.data

        def open_in(parent: int) -> None:
            pointer = _abi.make(_abi.core().reltap_cache_open, parent, ctypes.byref(options))
            Handle.__init__(self, pointer, session)

        with contextlib.ExitStack() as undo:
            undo.callback(registrar.close)
            session._call(open_in)
            undo.pop_all()

    def get(self, buffer: object, access: int = 0) -> Region:
        """Holds a registration that covers any object with the buffer protocol.

        `access` has bits of your own choosing. If registering raises, so does this.
        """
        _abi.unsigned("access", access, 32)
        region: Region = self._work(lambda cache: self._get(cache, buffer, access))
        return region

    def _get(self, cache: int, buffer: object, access: int) -> Region:
        with contextlib.ExitStack() as undo:
            export = Export(buffer)
            undo.callback(export.release)
            raised: BaseException | None
            where = address_and_length(export.span)
            try:
                region = _abi.make(_abi.core().reltap_cache_get, cache, *where, access)
            except OSError as error:
                raised = self._registrar.take_exception() or error
                raise raised from raised.__cause__
            self._holds[export] = region
            undo.pop_all()
            registration = self._registrar.describe(_abi.reltap_region.from_address(region))
            raised = self._registrar.take_exception()  # by an attempt that was tried again
            if registration and (raised is None or isinstance(raised, Exception)):
                return Region(registration, lambda: self._put(export))
            self._to_put.append(export)
            _abi.core().reltap_cache_invalidate(cache, *where)
        raise raised or InterruptedError(errno.EINTR, "registering was interrupted")

    def invalidate(self, buffer: object) -> None:
        """Forgets the registrations that overlap a buffer or a `range` of addresses."""
        self._work(lambda it: _abi.core().reltap_cache_invalidate(it, *address_and_length(buffer)))

    def flush(self) -> None:
        """Forgets every registration."""
        self._work(_abi.core().reltap_cache_flush)

    def drain(self) -> None:
        """Deregisters released memory now. Other calls do so too, so this is for an idle cache."""
        self._work(_abi.core().reltap_cache_drain)

    def fileno(self) -> int:
        """A descriptor that is readable while `drain` has work. Do not read it."""
        return int(self._work(_abi.core().reltap_cache_descriptor))

    def statistics(self) -> CacheStatistics:
        """What it has done, and why it keeps nothing if it does not."""
        answer = _abi.reltap_cache_statistics()
        self._work(lambda it: _abi.core().reltap_cache_get_statistics(it, ctypes.byref(answer)))
        return CacheStatistics(*answer.read(CacheStatistics._fields))

    def _work(self, act: Callable[[int], Any]) -> Any:
        """A call, and then the puts that had to wait for it."""

        def act_and_put(cache: int) -> Any:
            try:
                return act(cache)
            finally:
                with contextlib.suppress(IndexError):
                    while export := self._to_put.popleft():
                        _abi.core().reltap_cache_put(cache, self._holds.pop(export))
                        export.release()

        result = self._call(act_and_put)
        self._warn()
        return result

    def _put(self, export: Export) -> None:
        # The collector may run this inside a register function, which must not call the cache.
        self._to_put.append(export)
        if not self._is_in_call():
            with contextlib.suppress(ClosedError):
                self._work(lambda _: None)

    def _warn(self) -> None:
        with contextlib.suppress(IndexError):
            while failure := self._registrar.failures.popleft():
                warnings.warn(f"deregistering failed: {failure}", RuntimeWarning, stacklevel=1)

    def _end(self) -> None:
        _abi.core().reltap_cache_close(self._pointer)
        self._registrar.close()
        while self._holds:
            self._holds.popitem()[0].release()
        self._warn()

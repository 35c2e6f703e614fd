"""The part of the C ABI that this package uses, under the names that the headers give it."""

import ctypes
import functools
from ctypes import c_char, c_char_p, c_int, c_int32, c_uint32, c_uint64, c_void_p
from typing import Any

RELTAP_ABI_MAJOR = 1
RELTAP_ABI_MINOR = 2
RELTAP_SUBSCRIBE_WATCHED = 1
RELTAP_CACHE_TRUST_ALL = 4
RELTAP_PLUGIN_WAITING = 1
RELTAP_PLUGIN_READY = 2
RELTAP_PLUGIN_ACTIVE = 3
RELTAP_PLUGIN_DECLINED = 4


class Sized(ctypes.Structure):
    """A struct that starts with its size."""

    def __init__(self, **fields: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)

    def read(self, names: tuple[str, ...]) -> list[Any]:
        """The values of those fields, with text decoded."""
        values = (getattr(self, name) for name in names)
        return [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class reltap_session_options(Sized):
    _fields_ = (
        *_fields(c_uint32, "size log_level"),
        *_fields(c_char_p, "name sources"),
        *_fields(c_void_p, "log log_data"),
    )


class reltap_subscribe_options(Sized):
    _fields_ = (
        *_fields(c_uint32, "size events flags"),
        ("priority", c_int32),
        *_fields(c_void_p, "callback data on_end backlog"),
        ("sample_bytes", c_uint64),
    )


class reltap_coverage(Sized):
    _fields_ = (
        *_fields(c_uint32, "size sources ways late cacheable reserved"),
        ("reason", c_char * 256),
        *_fields(c_uint32, "needed padding"),
    )


class reltap_region(Sized):
    _fields_ = (
        *_fields(c_uint32, "size access"),
        ("address", c_void_p),
        ("length", c_uint64),
        ("handle", c_void_p),
        *_fields(c_uint64, "key flags"),
    )


class reltap_cache_options(Sized):
    _fields_ = (
        *_fields(c_uint32, "size flags"),
        *_fields(c_void_p, "register_region deregister_region data"),
        *_fields(c_uint64, "max_regions max_bytes alignment"),
    )


class reltap_cache_statistics(Sized):
    _fields_ = (
        *_fields(c_uint32, "size caching"),
        *_fields(c_uint64, "regions bytes hits misses uncached registrations deregistrations"),
        *_fields(c_uint64, "failures merges evictions invalidations overflows"),
        ("reason", c_char * 256),
        *_fields(c_uint64, "refused failed_deregistrations"),
    )


class reltap_plugin_status(Sized):
    _fields_ = (*_fields(c_uint32, "size state"), ("detail", c_char * 256))


class reltap_uring_options(Sized):
    _fields_ = (*_fields(c_uint32, "size entries"),)


_RANGE = (c_void_p, c_void_p, c_uint64)

# The parameters of each function that returns 0 or more, or a negative errno.
CALLS: dict[str, tuple[Any, ...]] = {
    "reltap_open": (c_void_p,) * 2,
    "reltap_close": (c_void_p,),
    "reltap_sync": (c_void_p,),
    "reltap_subscribe": (c_void_p,) * 3,
    "reltap_unsubscribe": (c_void_p,),
    "reltap_watch_checked": (*_RANGE, c_void_p),
    "reltap_unwatch": _RANGE,
    "reltap_get_coverage": (c_void_p,) * 2,
    "reltap_backlog_open": (c_void_p,),
    "reltap_backlog_close": (c_void_p,),
    "reltap_backlog_overlaps": _RANGE,
    "reltap_backlog_drain": (c_void_p,) * 3,
    "reltap_backlog_descriptor": (c_void_p,),
    "reltap_cache_open": (c_void_p,) * 3,
    "reltap_cache_close": (c_void_p,),
    "reltap_cache_get": (*_RANGE, c_uint32, c_void_p),
    "reltap_cache_put": (c_void_p,) * 2,
    "reltap_cache_invalidate": _RANGE,
    "reltap_cache_flush": (c_void_p,),
    "reltap_cache_drain": (c_void_p,),
    "reltap_cache_descriptor": (c_void_p,),
    "reltap_cache_get_statistics": (c_void_p,) * 2,
    "reltap_load_plugin": (c_void_p,) * 3,
    "reltap_unload_plugin": (c_void_p,),
    "reltap_get_plugin_status": (c_void_p,) * 2,
}
URING_CALLS: dict[str, tuple[Any, ...]] = {
    "reltap_uring_open_descriptor": (c_int, c_void_p, c_void_p),
    "reltap_uring_close": (c_void_p,),
}


def _check(result: Any, *_: object) -> Any:
    if result < 0:
        raise OSError(-result, core().reltap_error().decode(errors="replace"))
    return result


def _declare(library: ctypes.CDLL, calls: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    for name, parameters in calls.items():
        function = getattr(library, name)
        function.argtypes, function.errcheck = parameters, _check
    return library


@functools.cache
def core() -> ctypes.CDLL:
    """libreltap, from wherever the loader finds it. Its calls let go of the GIL."""
    library = ctypes.CDLL("libreltap.so.1")
    library.reltap_error.restype = library.reltap_version.restype = c_char_p
    if library.reltap_abi_version() < RELTAP_ABI_MAJOR << 16 | RELTAP_ABI_MINOR:
        found = library.reltap_version().decode()
        raise OSError(f"this package needs libreltap 1.{RELTAP_ABI_MINOR}, and found {found}")
    return _declare(library, CALLS)


@functools.cache
def uring() -> ctypes.CDLL:
    """libreltap-uring."""
    return _declare(ctypes.CDLL("libreltap-uring.so.1"), URING_CALLS)


def make(function: Any, *arguments: object) -> int:
    """Calls a function that stores a handle through its last parameter, and returns the handle."""
    handle = c_void_p()
    function(*arguments, ctypes.byref(handle))
    return handle.value or 0


def text(value: str) -> bytes:
    """The value for a C string, which would silently end at a NUL."""
    if "\0" in value:
        raise ValueError("embedded null character")
    return value.encode(errors="surrogateescape")


def unsigned(name: str, value: int, bits: int = 64) -> int:
    """The value for an unsigned parameter, which ctypes would silently wrap."""
    if not 0 <= value < 1 << bits:
        raise ValueError(f"{name} is {value}, which is not from 0 to 2**{bits} - 1")
    return value

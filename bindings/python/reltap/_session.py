"""Sessions, and the plugins that they load."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import NamedTuple

from . import _abi
from ._cache import Cache, PythonRegistrar, Registration, UringRegistrar
from ._handle import Handle
from ._releases import Releases

_STATES = {
    _abi.RELTAP_PLUGIN_WAITING: "waiting",
    _abi.RELTAP_PLUGIN_READY: "ready",
    _abi.RELTAP_PLUGIN_ACTIVE: "active",
    _abi.RELTAP_PLUGIN_DECLINED: "declined",
}


class PluginStatus(NamedTuple):
    """`state` is "waiting", "ready", "active" or "declined"."""

    state: str
    detail: str


class Plugin(Handle):
    """A loaded plugin. One that writes a report does so when it is closed."""

    def status(self) -> PluginStatus:
        """What it says that it is doing."""
        answer = _abi.reltap_plugin_status()
        self._call(lambda it: _abi.core().reltap_get_plugin_status(it, ctypes.byref(answer)))
        state, detail = answer.read(PluginStatus._fields)
        return PluginStatus(_STATES.get(state, "unknown"), detail)

    def _end(self) -> None:
        _abi.core().reltap_unload_plugin(self._pointer)


def _cache_options(
    max_regions: int, max_bytes: int, alignment: int, trust_all: bool
) -> _abi.reltap_cache_options:
    return _abi.reltap_cache_options(
        flags=_abi.RELTAP_CACHE_TRUST_ALL if trust_all else 0,
        max_regions=_abi.unsigned("max_regions", max_regions),
        max_bytes=_abi.unsigned("max_bytes", max_bytes),
        alignment=_abi.unsigned("alignment", alignment),
    )


class Session(Handle):
    """Owns caches, releases and plugins, and closes them when it is closed."""

    def __init__(self, name: str = "python", sources: str = "auto") -> None:
        options = _abi.reltap_session_options(name=_abi.text(name), sources=_abi.text(sources))
        super().__init__(_abi.make(_abi.core().reltap_open, ctypes.byref(options)), None)

    def cache(
        self,
        register: Callable[[Registration], object],
        deregister: Callable[[Registration], object],
        *,
        max_regions: int = 0,
        max_bytes: int = 0,
        alignment: int = 0,
        trust_all: bool = False,
    ) -> Cache:
        """A cache that registers with your functions. A limit of 0 is none.

        They run inside the cache's own calls, and must not call it. `register` fails by raising:
        after an OSError such as ENOMEM or ENOSPC, the cache evicts and tries again. If `deregister`
        raises, that is counted and becomes a RuntimeWarning.
        """
        options = _cache_options(max_regions, max_bytes, alignment, trust_all)
        return Cache(self, PythonRegistrar(register, deregister), options)

    def uring_cache(
        self, ring: int, *, entries: int = 0, max_bytes: int = 0, trust_all: bool = False
    ) -> Cache:
        """A cache of the fixed buffers of the io_uring with that descriptor, by index in `key`."""
        options = _cache_options(0, max_bytes, 0, trust_all)
        return Cache(self, UringRegistrar(ring, entries), options)

    def releases(self, *, watched: bool = True) -> Releases:
        """Starts to gather the releases of what you watch, or else of all memory."""
        releases: Releases = self._call(lambda _: Releases(self, watched=watched))
        return releases

    def load_plugin(self, spec: str) -> Plugin:
        """Loads "NAME[:key=value,...]", as `patch-audit run --plugin` does."""
        load = _abi.core().reltap_load_plugin
        plugin: Plugin = self._call(lambda it: Plugin(_abi.make(load, it, _abi.text(spec)), self))
        return plugin

    def sync(self) -> None:
        """Waits for the releases that the coverage says are heard `late`."""
        self._call(_abi.core().reltap_sync)

    def _end(self) -> None:
        _abi.core().reltap_close(self._pointer)

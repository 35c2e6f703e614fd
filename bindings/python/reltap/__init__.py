"""Hear of released memory, and cache registrations that never go stale.

Start with `Session`. A failed call raises OSError with the library's message. Whatever is still
open at exit is closed then. No Python code ever runs inside a release.
"""

from ._buffers import span
from ._cache import Cache, CacheStatistics, Region, Registration
from ._releases import Coverage, Releases
from ._session import Plugin, PluginStatus, Session

__all__ = [
    "Cache",
    "CacheStatistics",
    "Coverage",
    "Plugin",
    "PluginStatus",
    "Region",
    "Registration",
    "Releases",
    "Session",
    "span",
]

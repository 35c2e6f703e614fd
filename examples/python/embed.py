"""Embeds reltap with ctypes, to count the memory that one block of code releases.

Usage: python3 embed.py [PATH/TO/libreltap.so.1]

A release can be heard inside malloc, where the interpreter must not run. So no callback is
written in Python: the stats plugin counts, and Python reads its report.
"""

import contextlib
import ctypes
import json
import mmap
import pathlib
import sys
import tempfile
from typing import Any, Callable, Iterator


def load_reltap(path: str) -> ctypes.CDLL:
    """Loads the library and declares the calls used here, which raise OSError on failure."""
    reltap = ctypes.CDLL(path)
    reltap.reltap_error.restype = ctypes.c_char_p

    def check(status: int, _function: Callable[..., int], _arguments: object) -> int:
        if status < 0:
            raise OSError(-status, reltap.reltap_error().decode(errors="replace"))
        return status

    handle, new_handle = ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)
    reltap.reltap_open.argtypes = [ctypes.c_void_p, new_handle]
    reltap.reltap_load_plugin.argtypes = [handle, ctypes.c_char_p, new_handle]
    reltap.reltap_close.argtypes = [handle]
    for function in (reltap.reltap_open, reltap.reltap_load_plugin, reltap.reltap_close):
        function.errcheck = check  # type: ignore[assignment]
    return reltap


@contextlib.contextmanager
def releases(reltap: ctypes.CDLL) -> Iterator[list[dict[str, Any]]]:
    """Yields a list that, after the block, holds a row for each cause and calling object."""
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        report = pathlib.Path(folder, "stats.json")
        session = ctypes.c_void_p()
        reltap.reltap_open(None, ctypes.byref(session))
        try:
            spec = f'stats:events=release,file="{report}"'
            reltap.reltap_load_plugin(session, spec.encode(), None)
            yield rows
        finally:
            reltap.reltap_close(session)
        rows += json.loads(report.read_text())["rows"]


def main() -> None:
    reltap = load_reltap(sys.argv[1] if len(sys.argv) > 1 else "libreltap.so.1")
    with releases(reltap) as rows:
        for _ in range(3):
            mmap.mmap(-1, 1 << 20).close()
    for row in rows:
        print(f"{row['cause']}: {row['count']} calls, {row['bytes']} bytes from {row['object']}")


if __name__ == "__main__":
    main()

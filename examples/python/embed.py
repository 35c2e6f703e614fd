"""Embeds reltap with ctypes, to count the memory that some code releases and to hook a call.

Usage: python3 embed.py [PATH/TO/libreltap.so.1]

A release can be heard inside malloc, where the interpreter must not run. So the stats plugin
counts them, and Python reads its report. A hook on an ordinary function can be written in Python.
"""

import contextlib
import ctypes
import json
import mmap
import os
import pathlib
import sys
import tempfile
from typing import Any, Callable, Iterator


class Call(ctypes.Structure):
    """The start of reltap_call, for a function whose arguments are all strings."""

    _fields_ = [
        ("size", ctypes.c_uint32),
        ("count", ctypes.c_uint32),
        ("symbol", ctypes.c_char_p),
        ("caller", ctypes.c_void_p),
        ("types", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_char_p)),
    ]


CallFunction = ctypes.CFUNCTYPE(None, ctypes.POINTER(Call), ctypes.c_void_p)


class SignatureOptions(ctypes.Structure):
    """The start of reltap_signature_options. `size` says that the rest is left out."""

    _fields_ = [
        ("size", ctypes.c_uint32),
        ("priority", ctypes.c_int32),
        ("signature", ctypes.c_char_p),
        ("before", CallFunction),
    ]


def load_reltap(path: str) -> ctypes.CDLL:
    """Loads the library and declares the calls used here, which raise OSError on failure."""
    reltap = ctypes.CDLL(path)
    reltap.reltap_error.restype = ctypes.c_char_p

    def check(status: int, _function: Callable[..., int], _arguments: object) -> int:
        if status < 0:
            raise OSError(-status, reltap.reltap_error().decode(errors="replace"))
        return status

    handle, new_handle = ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)
    declarations: dict[str, list[Any]] = {
        "reltap_open": [ctypes.c_void_p, new_handle],
        "reltap_load_plugin": [handle, ctypes.c_char_p, new_handle],
        "reltap_add_signature_hook": [handle, ctypes.POINTER(SignatureOptions), new_handle],
        "reltap_close": [handle],
    }
    for name, parameters in declarations.items():
        function = getattr(reltap, name)
        function.argtypes, function.errcheck = parameters, check
    return reltap


@contextlib.contextmanager
def open_session(reltap: ctypes.CDLL) -> Iterator[ctypes.c_void_p]:
    session = ctypes.c_void_p()
    reltap.reltap_open(None, ctypes.byref(session))
    try:
        yield session
    finally:
        reltap.reltap_close(session)


def count_releases(reltap: ctypes.CDLL, report: pathlib.Path) -> None:
    with open_session(reltap) as session:
        reltap.reltap_load_plugin(session, f'stats:events=release,file="{report}"'.encode(), None)
        for _ in range(3):
            mmap.mmap(-1, 1 << 20).close()
    for row in json.loads(report.read_text())["rows"]:
        print(f"{row['cause']}: {row['count']} calls, {row['bytes']} bytes from {row['object']}")


def watch_unlink(reltap: ctypes.CDLL, victim: pathlib.Path) -> None:
    def before(call: Any, _data: int) -> None:
        print("about to unlink", os.fsdecode(call.contents.arguments[0]))

    # `options` keeps the callback alive, so it must outlast the session.
    options = SignatureOptions(
        size=ctypes.sizeof(SignatureOptions),
        signature=b"int unlink(str)",
        before=CallFunction(before),
    )
    with open_session(reltap) as session:
        reltap.reltap_add_signature_hook(session, options, None)
        victim.unlink()


def main() -> None:
    reltap = load_reltap(sys.argv[1] if len(sys.argv) > 1 else "libreltap.so.1")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        count_releases(reltap, pathlib.Path("stats.json"))
        watch_unlink(reltap, pathlib.Path("stats.json"))


if __name__ == "__main__":
    main()

"""Listens while numpy and mmap give memory back. The argument is the listener library."""

import ctypes
import mmap
import sys

import numpy

listener = ctypes.CDLL(sys.argv[1])
listener.listener_start.argtypes = [ctypes.c_void_p, ctypes.c_uint64]
listener.listener_stop.restype = ctypes.c_char_p


def report(what: str, total: int) -> None:
    print(what, total, "missed" if listener.listener_stop() == b"none" else "heard")


values = numpy.arange(5_000_000, dtype=numpy.int64)
listener.listener_start(values.ctypes.data, values.nbytes)
total = int(values.sum())
del values
report("array", total)

with mmap.mmap(-1, 1 << 20) as pages:
    listener.listener_start(ctypes.addressof(ctypes.c_char.from_buffer(pages)), len(pages))
    pages.write(b"\3" * len(pages))
    total = sum(pages[:])
report("mmap", total)

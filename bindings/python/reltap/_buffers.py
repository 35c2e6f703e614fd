"""Where the bytes of any object with the buffer protocol lie."""

import ctypes
from ctypes import POINTER, c_int, c_ssize_t, c_void_p

from . import _abi


class _View(ctypes.Structure):
    """CPython's Py_buffer. memoryview does not tell addresses."""

    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format", c_void_p),
        ("shape", POINTER(c_ssize_t)),
        ("strides", POINTER(c_ssize_t)),
        ("suboffsets", c_void_p),
        ("internal", c_void_p),
    )


_WITH_STRIDES = 0x18  # PyBUF_STRIDES
_get_view = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, POINTER(_View), c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_view = ctypes.PYFUNCTYPE(None, POINTER(_View))(("PyBuffer_Release", ctypes.pythonapi))


class Export:
    """Keeps a buffer alive and in place until `release`. `span` has all its addresses."""

    def __init__(self, buffer: object) -> None:
        self._view = view = _View()
        _get_view(buffer, view, _WITH_STRIDES)
        start = view.buf or 0
        stop = start + view.len
        if view.len and view.strides:
            reaches = [(view.shape[i] - 1) * view.strides[i] for i in range(view.ndim)]
            stop = start + sum(reach for reach in reaches if reach > 0) + view.itemsize
            start += sum(reach for reach in reaches if reach < 0)
        self.span = range(start, stop)

    def release(self) -> None:
        _release_view(self._view)


def span(buffer: object) -> range:
    """The addresses from a buffer's lowest byte to its highest. A range stands for itself."""
    if isinstance(buffer, range):
        return buffer
    export = Export(buffer)
    export.release()
    return export.span


def address_and_length(buffer: object) -> tuple[int, int]:
    addresses = span(buffer)
    return (
        _abi.unsigned("the address", addresses.start),
        _abi.unsigned("the length", addresses.stop - addresses.start),
    )

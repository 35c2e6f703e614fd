"""Usage: own_calls.py LIBRARY

Calls a library that makes its own system calls, and prints what they did.
"""

import ctypes
import mmap
import sys

library = ctypes.CDLL(sys.argv[1])
pages = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)))
for name in ("discard", "map_over"):
    pages[0] = 1
    print(name, library[name](address, mmap.PAGESIZE), pages[0])
print("unmap", library.unmap(1, 1), library.unmap_by_wrapper(1, 1))

"""Threads that import C extensions while others allocate, map and free. Prints one digest each."""

import hashlib
import importlib
import mmap
from concurrent.futures import ThreadPoolExecutor


def work(number: int) -> str:
    numpy = importlib.import_module("numpy")
    codec = importlib.import_module(["zlib", "bz2"][number % 2])
    decimal = importlib.import_module("decimal")
    digest = hashlib.sha256(str(decimal.Decimal(number + 2).sqrt()).encode())
    for step in range(1, 6):
        values = numpy.arange(step * 200_000, dtype=numpy.int64) * (number + 1)
        with mmap.mmap(-1, values.nbytes) as pages:
            pages.write(numpy.cumsum(values).tobytes())
            digest.update(codec.compress(pages[-20_000:]))
    return digest.hexdigest()


with ThreadPoolExecutor(4) as pool:
    print(*pool.map(work, range(8)), sep="\n")

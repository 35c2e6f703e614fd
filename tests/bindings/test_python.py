"""Usage: test_python.py RING_LIBRARY [TEST...]

Tests the package `reltap`, wherever Python finds it.
"""

import array
import asyncio
import copy
import ctypes
import errno
import gc
import json
import mmap
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unittest
from pathlib import Path
from typing import Any

import numpy as np

import reltap

LENGTH = 1 << 20
RING = ctypes.CDLL(sys.argv.pop(1))
RING.ring_pin.argtypes = ctypes.c_uint, ctypes.c_void_p, ctypes.c_size_t
RING.ring_send.argtypes = ctypes.c_uint, ctypes.c_void_p
RING.ring_fresh_pages.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def pages() -> mmap.mmap:
    return mmap.mmap(-1, LENGTH, flags=mmap.MAP_PRIVATE)


def replace(buffer: mmap.mmap, byte: int) -> None:
    RING.ring_fresh_pages(reltap.span(buffer).start, LENGTH, byte)


def ignore(_: reltap.Registration) -> None:
    pass


class InSession(unittest.TestCase):
    def setUp(self) -> None:
        self.session = reltap.Session()
        self.addCleanup(self.session.close)


class RealPins(InSession):
    def open_ring(self, slots: int) -> int:
        ring = int(RING.ring_open(slots))
        if ring < 0:
            print(f"skipped: io_uring is denied: {os.strerror(-ring)}")
            self.skipTest("io_uring is denied")
        return ring

    def sends_fresh_bytes(self, cache: reltap.Cache) -> None:
        buffer = pages()
        for byte in b"abcd":
            replace(buffer, byte)
            for _ in range(3):
                with cache.get(buffer) as region:
                    self.assertEqual(RING.ring_send(region.key, region.address), byte)
        self.assertEqual((cache.statistics().registrations, cache.statistics().hits), (4, 8))

    def test_a_pin_that_nothing_watches_goes_stale(self) -> None:
        self.open_ring(1)
        buffer = pages()
        replace(buffer, ord("a"))
        self.assertEqual(RING.ring_pin(0, reltap.span(buffer).start, LENGTH), 0)
        replace(buffer, ord("b"))
        self.assertEqual(RING.ring_send(0, reltap.span(buffer).start), ord("a"))

    def test_a_cache_with_python_functions_never_does(self) -> None:
        self.open_ring(2)
        free = [0, 1]

        def pin(registration: reltap.Registration) -> None:
            registration.key = free.pop()
            RING.ring_pin(registration.key, registration.address, registration.length)

        def unpin(registration: reltap.Registration) -> None:
            RING.ring_pin(registration.key, None, 0)
            free.append(registration.key)

        with self.session.cache(pin, unpin) as cache:
            self.sends_fresh_bytes(cache)
        self.assertCountEqual(free, [0, 1])

    def test_nor_does_the_io_uring_cache(self) -> None:
        self.sends_fresh_bytes(self.session.uring_cache(self.open_ring(0)))

    def test_numpy_arrays_that_reuse_an_address_send_their_own_bytes(self) -> None:
        cache = self.session.uring_cache(self.open_ring(0))
        addresses = set()
        for byte in range(1, 6):
            numbers = np.full(40 << 20, byte, np.uint8)  # too large for malloc to keep
            addresses.add(numbers.ctypes.data)
            with cache.get(numbers[:4096]) as region:
                self.assertEqual(RING.ring_send(region.key, numbers.ctypes.data), byte)
            del numbers
        self.assertLess(len(addresses), 5)


class Buffers(InSession):
    def test_the_span_of_any_buffer_is_exact(self) -> None:
        whole = np.zeros((64, 32), np.int32)
        start = whole.ctypes.data
        for view, first, stop in [
            (whole, 0, 8192),
            (whole.T, 0, 8192),
            (whole[::-1, ::-1], 0, 8192),
            (whole[1:4, 2:6:3], 136, 408),
            (whole.view("datetime64[s]"), 0, 8192),
            (np.broadcast_to(whole[0], (9, 32)), 0, 128),
            (whole[1, 1, ...], 132, 136),
        ]:
            self.assertEqual(reltap.span(view), range(start + first, start + stop))
        for buffer in b"12345678", bytearray(8), array.array("d", [1]), (ctypes.c_int * 2)():
            self.assertEqual(len(reltap.span(buffer)), 8)

    def test_a_held_buffer_cannot_move(self) -> None:
        buffer = bytearray(LENGTH)
        cache = self.session.cache(ignore, ignore)
        for end in "close", "collect", "session":
            region = cache.get(buffer)
            self.assertRaises(BufferError, buffer.append, 0)
            if end == "collect":
                del region
            else:
                (region if end == "close" else self.session).close()
            buffer.append(0)

    def test_a_handle_cannot_be_copied_or_sent_to_another_process(self) -> None:
        for handle in self.session, self.session.cache(ignore, ignore), self.session.releases():
            self.assertRaises(TypeError, copy.copy, handle)
            self.assertRaises(TypeError, pickle.dumps, handle)

    def test_bad_input_is_refused(self) -> None:
        cache = self.session.cache(ignore, ignore)
        self.assertRaises(TypeError, cache.get, "text")
        self.assertRaises(OSError, cache.get, b"")
        self.assertRaisesRegex(ValueError, "access", cache.get, b"x", -1)
        self.assertRaisesRegex(ValueError, "max_bytes", self.session.cache, id, id, max_bytes=-1)
        self.assertRaisesRegex(OSError, "sight", reltap.Session, sources="sight")
        self.assertRaises(ValueError, self.session.load_plugin, "stats\0x")
        self.session.close()
        self.assertRaisesRegex(ValueError, "closed", cache.get, b"x")


class Exceptions(InSession):
    def test_get_raises_what_the_register_function_raised(self) -> None:
        for error in KeyError("x"), KeyboardInterrupt(), OSError(errno.EPERM, "x"), OSError("x"):

            def fail(_: reltap.Registration, error: BaseException = error) -> None:
                raise error

            with self.session.cache(fail, ignore) as cache:
                with self.assertRaises(BaseException) as caught:
                    cache.get(b"x")
                self.assertIs(caught.exception, error)
                self.assertEqual(cache.statistics().regions, 0)

    def test_ctrl_c_at_any_point_of_a_call_leaves_the_cache_usable(self) -> None:
        cache = self.session.cache(ignore, ignore)
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGALRM, before)
        gc.collect()  # a finalizer would swallow the exception
        for microseconds in range(200, 500):
            try:
                signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
                while True:
                    cache.flush()
            except KeyboardInterrupt:
                self.assertEqual(cache.statistics().regions, 0)

    def test_a_full_device_makes_the_cache_evict(self) -> None:
        live: list[reltap.Registration] = []

        def pin(registration: reltap.Registration) -> None:
            if live:
                raise OSError(errno.ENOSPC, "full")
            registration.handle = "mine"
            live.append(registration)

        cache = self.session.cache(pin, live.remove)
        buffer = memoryview(pages())
        for part in buffer[:1], buffer[-1:]:
            with cache.get(part) as region:
                self.assertEqual(region.handle, "mine")
        self.assertEqual(cache.statistics().evictions, 1)

    def test_a_deregister_function_that_raises_is_counted_and_warned_of(self) -> None:
        cache = self.session.cache(ignore, lambda _: 1 / 0)
        buffer = pages()
        cache.get(buffer).close()
        with self.assertWarnsRegex(RuntimeWarning, "ZeroDivisionError"):
            cache.flush()
        self.assertEqual(cache.statistics().failed_deregistrations, 1)

    def test_a_register_function_cannot_call_or_close_its_cache(self) -> None:
        for deed in "flush", "close":
            cache: Any = self.session.cache(lambda _: getattr(cache, deed)(), ignore)  # noqa: B023
            self.assertRaises(RuntimeError, cache.get, b"x")
        cache = self.session.cache(lambda _: self.session.close(), ignore)
        self.assertRaises(RuntimeError, cache.get, b"x")

    def test_a_region_may_be_collected_inside_a_register_function(self) -> None:
        garbage: list[reltap.Region] = []
        cache = self.session.cache(lambda _: garbage.clear(), ignore)
        first, second = pages(), pages()
        garbage.append(cache.get(first))
        cache.get(second).close()
        first.close()


class Waiting(InSession):
    def test_select_hears_only_what_is_watched(self) -> None:
        releases = self.session.releases()
        self.assertTrue(releases.coverage().cacheable)
        watched, other = pages(), pages()
        addresses = reltap.span(watched)
        self.assertTrue(releases.watch(watched))
        other.close()
        self.assertEqual(select.select([releases], [], [], 0)[0], [])
        watched.close()
        self.assertEqual(select.select([releases], [], [], 0)[0], [releases])
        self.assertTrue(releases.overlaps(addresses))
        self.assertEqual(releases.drain(), [addresses])
        self.assertEqual(select.select([releases], [], [], 0)[0], [])
        releases.unwatch(addresses)

    def test_what_another_process_can_cut_is_not_to_be_cached(self) -> None:
        with tempfile.TemporaryFile() as file:
            file.truncate(LENGTH)
            self.assertFalse(self.session.releases().watch(mmap.mmap(file.fileno(), LENGTH)))

    def test_asyncio_wakes_for_another_threads_release_and_for_closing(self) -> None:
        releases = self.session.releases()
        buffer = pages()
        addresses = reltap.span(buffer)
        releases.watch(buffer)

        async def main() -> None:
            waiters = [asyncio.create_task(releases.wait()) for _ in range(2)]
            await asyncio.sleep(0)
            await asyncio.to_thread(buffer.close)
            done, (left,) = await asyncio.wait(waiters, return_when=asyncio.FIRST_COMPLETED)
            self.assertEqual(done.pop().result(), [addresses])
            releases.close()
            with self.assertRaisesRegex(ValueError, "closed"):
                await left

        asyncio.run(asyncio.wait_for(main(), 60))

    def test_threads_release_and_get_while_the_session_closes(self) -> None:
        live: set[int] = set()
        cache = self.session.cache(lambda r: live.add(id(r)), lambda r: live.remove(id(r)))
        self.session.releases(watched=False)
        ends: list[str] = []

        def work() -> None:
            try:
                while True:
                    with cache.get(np.empty(40 << 20, np.uint8)):
                        gc.collect(0)
            except ValueError as error:
                ends.append(str(error))

        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        while cache.statistics().deregistrations < 200:
            time.sleep(0)
        self.session.close()
        for thread in threads:
            thread.join()
        self.assertEqual((ends, live), (["the Cache is closed"] * 4, set()))


class Ending(unittest.TestCase):
    def output_of(self, program: str) -> str:
        command = [sys.executable, "-Werror", "-c", "import reltap\n" + textwrap.dedent(program)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def test_what_is_left_open_closes_at_exit(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "stats.json")
            output = self.output_of(f"""
                import mmap
                session = reltap.Session()
                print(session.load_plugin("stats:events=release,file={report}").status().state)
                session.releases(watched=False)
                held = session.cache(id, lambda _: print("deregistered")).get(bytearray(9))
                mmap.mmap(-1, 7 << 20).close()
                """)
            self.assertEqual(output, "active\nderegistered\n")
            rows = json.loads(report.read_text())["rows"]
            self.assertGreaterEqual(max(row["bytes"] for row in rows), 7 << 20)

    def test_a_thread_stuck_in_a_call_holds_up_neither_a_child_nor_exit(self) -> None:
        output = self.output_of("""
            import os, threading, warnings
            warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with threads
            stuck = threading.Event()
            session = reltap.Session()
            cache = session.cache(lambda _: (stuck.set(), threading.Event().wait()), id)
            threading.Thread(target=cache.get, args=[b"x"], daemon=True).start()
            stuck.wait()
            if os.fork():
                print(os.wait()[1])
            else:
                session.close()
            """)
        self.assertEqual(output, "0\n")


if __name__ == "__main__":
    unittest.main()

"""Usage: cpython.py [--whole] MODULE...

Runs a part of CPython's own suite, and prints each test's verdict and nothing else. The part leaves
out what is slow, and what depends on how busy the machine is. --whole leaves out nothing.
"""

import fnmatch
import importlib
import os
import sys
import unittest

# For each module, globs over test names: those that are run, and of these the ones left out.
PARTS = {
    "os": ("*", "*Walk* *Fwalk* *.ForkTests.* *.TestSendfile.* *_resource_warning *.test_spawnl*"),
    "mmap": ("*", ""),
    "resource": ("*", "*_refcount"),
    "ctypes": ("*", "*.test_find.* *_type_name *_type_str_name *_huge_* *.test_frombuffer.*"),
    "signal": (
        "*.PosixTests.* *.PendingSignalsTests.* *.RaiseSignalTest.* *.WakeupFDTests.*",
        "*_interprocess_* *wait*",
    ),
    "threading": (
        "*.ThreadTests.* *.ThreadJoinOnShutdown.* *.LockTests.*",
        "*_daemon_threads *_finaliz* *_timeout *_enumerate_after_join *shutdown* *refcycle*",
    ),
    "subprocess": (
        (
            "*.POSIXProcessTestCase.test_close_fd* *.POSIXProcessTestCase.test_pass_fds* "
            "*.POSIXProcessTestCase.test_preexec* *.test_restore_signals *.test_start_new_session "
            "*.test_run_abort *.test_pipe_cloexec* *.ProcessTestCase.test_communicate "
            "*.ProcessTestCase.test_env *.ProcessTestCase.test_failed_child_execute_fd_leak"
        ),
        "*_redirected",  # it lists every descriptor, and trace holds one for its file
    ),
}


def cases(suite):
    for member in suite:
        if isinstance(member, unittest.TestSuite):
            yield from cases(member)
        else:
            yield member


def matches(case, globs):
    return any(fnmatch.fnmatch(case.id(), glob) for glob in globs.split())


def run(name, whole):
    wanted, left_out = ("*", "") if whole else PARTS[name]
    module = importlib.import_module("test.test_" + name)
    suite = unittest.defaultTestLoader.loadTestsFromModule(module)
    chosen = [c for c in cases(suite) if matches(c, wanted) and not matches(c, left_out)]
    result = unittest.TestResult()
    unittest.TestSuite(chosen).run(result)
    for case, why in result.errors + result.failures:
        print(case.id(), why, file=sys.stderr)
        yield f"failed {case.id()}"
    for case, _ in result.skipped:
        yield f"skipped {case.id()}"
    yield f"{name}: {result.testsRun} tests"


def main(arguments):
    # What the tests and their children print goes to standard error.
    with os.fdopen(os.dup(1), "w") as verdicts:
        os.dup2(2, 1)
        for name in (argument for argument in arguments if argument != "--whole"):
            print(*run(name, "--whole" in arguments), sep="\n", file=verdicts, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

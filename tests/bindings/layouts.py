"""Usage: layouts.py SOURCE CC [TEST...]

Holds the structs, constants and functions that the Python and Rust bindings declare to the headers.
Each binding reports its own values, and the C compiler checks them. The C++ binding declares none.
"""

import ctypes
import importlib
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

SOURCE, CC = Path(sys.argv[1]), sys.argv[2]
HEADERS = sorted(SOURCE.glob("abi/reltap/*.h"))
CODE = re.sub(r"/\*.*?\*/", "", "".join(file.read_text() for file in HEADERS), flags=re.DOTALL)


def run(*command: object, text: str = "") -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        raise AssertionError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def check(facts: list[str]) -> None:
    """Fails unless each is a true expression of C."""
    assert len(facts) > 100
    program = "".join(f'#include "{header}"\n' for header in HEADERS)
    program += "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    run(CC, "-xc", "-fsyntax-only", "-", text=program)


def field_facts(struct: str, field: str, offset: object, size: object) -> str:
    return f"offsetof({struct}, {field}) == {offset} && sizeof((({struct} *)0)->{field}) == {size}"


def parameter_facts(function: str, sizes: list[int]) -> Iterator[str]:
    match = re.search(rf"\b{function}\(([^;]*)\);", CODE)
    assert match, f"the headers lack {function}"
    parameters = [] if match[1] == "void" else match[1].split(",")
    assert len(parameters) == len(sizes), function
    for parameter, size in zip(parameters, sizes):
        yield f"sizeof({' '.join(re.sub(r'[a-z_]+$', '', parameter).split())}) == {size}"


class Python(unittest.TestCase):
    def test_it_agrees_with_the_headers(self) -> None:
        sys.path.insert(0, str(SOURCE / "bindings/python"))
        abi = importlib.import_module("reltap._abi")
        facts = []
        for name, value in vars(abi).items():
            if name.startswith("RELTAP_"):
                facts.append(f"{name} == {value}")
            elif name.startswith("reltap_"):
                facts.append(f"sizeof({name}) == {ctypes.sizeof(value)}")
                for field, _ in value._fields_:
                    place = getattr(value, field)
                    facts.append(field_facts(name, field, place.offset, place.size))
        for function, kinds in (abi.CALLS | abi.URING_CALLS).items():
            facts += parameter_facts(function, [ctypes.sizeof(kind) for kind in kinds])
        check(facts)


class Rust(unittest.TestCase):
    def test_it_agrees_with_the_headers(self) -> None:
        if not shutil.which("rustc"):
            print("skipped: no rustc")
            return
        source = (SOURCE / "bindings/rust/src/sys.rs").read_text()
        for name, text in re.findall(r'const (RELTAP_\w+): &\[u8\] = b"(.*)\\0"', source):
            self.assertIn(f'#define {name} "{text}"', CODE)
        lines = [
            f'println!("{name} == {{}}", {name});'
            for name in re.findall(r"const (RELTAP_\w+): u", source)
        ]
        for struct, body in re.findall(r"struct (reltap_\w+) \{(.*?)\}", source, re.DOTALL):
            if not struct.endswith("_service"):
                lines.append(f'println!("sizeof({struct}) == {{}}", size_of::<{struct}>());')
            for field in re.findall(r"^ +(?:pub )?((?:r#)?\w+):", body, re.MULTILINE):
                fact = field_facts(struct, field.removeprefix("r#"), "{}", "{}")
                lines.append(f'field!("{fact}", {struct}, {field});')
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder, "layouts")
            text = source + RUST_MAIN.replace("LINES", "\n".join(lines))
            run("rustc", "--edition=2021", "-Awarnings", "-o", program, "-", text=text)
            facts = run(program).splitlines()
        for function, parameters in re.findall(r"fn (reltap_\w+)\(([^;]*);", source):
            kinds = re.findall(r"\w+: (\w*)", parameters)
            facts += parameter_facts(function, [4 if k in ("c_int", "u32") else 8 for k in kinds])
        check(facts)


RUST_MAIN = """
use std::mem::{size_of, MaybeUninit};
fn size_at<T>(_: *const T) -> usize { size_of::<T>() }
macro_rules! field {
    ($fact:literal, $kind:ty, $field:ident) => {
        let whole = MaybeUninit::<$kind>::uninit();
        let part = unsafe { std::ptr::addr_of!((*whole.as_ptr()).$field) };
        println!($fact, part as usize - whole.as_ptr() as usize, size_at(part));
    };
}
fn main() { LINES }
"""

if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])

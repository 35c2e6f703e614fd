"""Usage: headers.py SOURCE BUILD CC CXX [TEST...]

Holds the public headers and the libraries to the rules of docs/compatibility.md.
"""

import re
import subprocess
import sys
import unittest
from collections.abc import Iterable, Iterator
from pathlib import Path

SOURCE, BUILD = Path(sys.argv[1]), Path(sys.argv[2])
CC, CXX = sys.argv[3:5]
CURRENT, FROZEN = SOURCE / "abi", SOURCE / "tests/abi/v1"
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wundef", "-Wpadded", "-Werror"]

# Every other header's symbols are libreltap's.
LIBRARY_OF: dict[str, str | None] = {"plugin.h": None} | {
    f"{name}.h": f"libreltap-{name}" for name in ("ofi", "transport", "uring", "verbs")
}


def run(*command: str | Path, text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        raise AssertionError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def headers(folder: Path) -> list[Path]:
    found = sorted(folder.glob("reltap/*.h"))
    assert found
    return found


def code(*files: Path) -> str:
    return re.sub(r"/\*.*?\*/", "", "".join(file.read_text() for file in files), flags=re.DOTALL)


def includes(files: Iterable[Path]) -> str:
    return "".join(f"#include <reltap/{file.name}>\n" for file in files)


def declared(header: Path) -> set[str]:
    return set(re.findall(r"^RELTAP_API [^(;]*?(\w+)[(;]", code(header), re.MULTILINE))


def exported(library: Path) -> set[str]:
    symbols = (line.split() for line in run("nm", "-D", "--defined-only", library).splitlines())
    return {name for _, kind, name in symbols if kind != "A"}


def structs(folder: Path) -> Iterator[tuple[str, list[str]]]:
    for name, body in re.findall(
        r"typedef struct (\w+) \{(.*?)\}", code(*headers(folder)), re.DOTALL
    ):
        yield name, [field.strip() for field in body.split(";")[:-1]]


def layout(folder: Path) -> set[str]:
    """The value of each constant of version 1, and the place of each field, as `folder` has it."""
    constants = re.findall(
        r"^(?:#define| {4}) ?(RELTAP_\w+) +[=0-9(]", code(*headers(FROZEN)), re.MULTILINE
    )
    facts = [name for name in constants if name != "RELTAP_ABI_MINOR"]
    for struct, fields in structs(FROZEN):
        for field in fields:
            name = re.findall(r"\(\*(\w+)\)", field) or re.findall(r"(\w+)(?:\[\w+\])?$", field)
            facts += [f"offsetof({struct}, {name[0]})", f"sizeof((({struct} *)0)->{name[0]})"]
    program = includes(headers(FROZEN)) + "".join(
        f"const unsigned long long fact{i} = {fact};\n" for i, fact in enumerate(facts)
    )
    assembly = run(CC, "-I", folder, "-xc", "-S", "-o-", "-", text=program)
    values = re.findall(r"^fact\d+:\n\s*(\S+\s+\S+)", assembly, re.MULTILINE)
    return {f"{fact}: {value}" for fact, value in zip(facts, values, strict=True)}


class Headers(unittest.TestCase):
    def test_each_compiles_alone_as_c99_and_cxx11_with_no_hidden_padding(self) -> None:
        for header in headers(CURRENT):
            for compiler, language in ((CC, ["-xc", "-std=c99"]), (CXX, ["-xc++", "-std=c++11"])):
                with self.subTest(header=header.name, language=language):
                    run(
                        compiler,
                        *language,
                        *STRICT,
                        "-fsyntax-only",
                        "-I",
                        CURRENT,
                        "-",
                        text=includes([header, header]),
                    )

    def test_functions_have_c_linkage_in_cxx(self) -> None:
        names = {name for header in headers(CURRENT) for name in declared(header)}
        program = includes(headers(CURRENT)) + "".join(f"auto *p{n} = &{n};\n" for n in names)
        assembly = run(CXX, "-I", CURRENT, "-xc++", "-S", "-o-", "-", text=program)
        self.assertEqual(set(re.findall(r"\breltap_\w+", assembly)), names)

    def test_every_struct_starts_with_its_size(self) -> None:
        first = {name: fields[0] for name, fields in structs(CURRENT)}
        self.assertEqual(len(first), len(re.findall(r"struct \w* ?\{", code(*headers(CURRENT)))))
        self.assertEqual(first, dict.fromkeys(first, "uint32_t size"))

    def test_fields_have_fixed_widths(self) -> None:
        loose = [
            (name, field)
            for name, fields in structs(CURRENT)
            for field in fields
            if re.fullmatch(r"(int|long|unsigned|short|bool|size_t|enum)\b[^*]*", field)
        ]
        self.assertEqual(loose, [])

    def test_nothing_needs_a_macro_or_an_inline_function(self) -> None:
        self.assertEqual(re.findall(r"#define \w+\(|\binline\b", code(*headers(CURRENT))), [])

    def test_fields_and_constants_of_version_1_have_not_moved(self) -> None:
        self.assertEqual(layout(FROZEN), layout(CURRENT))


class Libraries(unittest.TestCase):
    def test_each_exports_exactly_what_its_headers_declare_with_a_version(self) -> None:
        wanted: dict[str, set[str]] = {}
        for header in headers(CURRENT):
            if library := LIBRARY_OF.get(header.name, "libreltap"):
                wanted.setdefault(library, set()).update(declared(header))
        for library, names in wanted.items():
            file = BUILD / "lib" / f"{library}.so"
            if library != "libreltap" and not file.exists():
                print(f"skipped: {library} was not built")
                continue
            with self.subTest(library=library):
                self.assertEqual(
                    {
                        re.sub(r"@@RELTAP_\w*1\.\d+$", " versioned", symbol)
                        for symbol in exported(file)
                    },
                    {f"{name} versioned" for name in names},
                )
                self.assertIn(f"soname: [{library}.so.1]", run("readelf", "-d", file))

    def test_plugins_export_their_descriptor_alone_and_link_nothing_of_ours(self) -> None:
        plugins = list(BUILD.glob("lib/reltap/*.so"))
        self.assertTrue(plugins)
        for plugin in plugins:
            with self.subTest(plugin=plugin.name):
                # The plugins for MPI share their accounts.
                own = exported(plugin) - {"reltap_accounts_1_2"}
                self.assertEqual(own, {"reltap_plugin_entry"})
                self.assertNotIn("[libreltap", run("readelf", "-d", plugin))

    def test_no_library_asks_for_an_executable_stack(self) -> None:
        for library in BUILD.glob("lib/**/*.so"):
            with self.subTest(library=library.name):
                self.assertRegex(run("readelf", "-lW", library), r"GNU_STACK .* RW ")


class Manual(unittest.TestCase):
    def test_every_public_symbol_has_a_page(self) -> None:
        if not (BUILD / "man").exists():
            print("skipped: the man pages were not built")
            return
        pages = {page.stem for page in BUILD.glob("man/*/*") if page.exists()}
        names = {name for header in headers(CURRENT) for name in declared(header)}
        self.assertEqual(names - pages, set())


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[5:]])

"""Usage: examples.py SOURCE BUILD PREFIX [PAGE...]

Checks every code block in the README, the manual and the man pages against the tree that is
installed at PREFIX. Each page has a scratch folder, which holds examples/, bindings/, abi/ and the
built programs.

  sh, and the "$ " lines of console   are run with bash -e.
  A quotation from examples/, abi/    must still be there, but for indentation. A line of "..."
  or tests/install/                   leaves some out.
  Other c                             is compiled, and run if it has a main.
  text, json, jsonl, mermaid          are not checked.

A man page's blocks are checked under EXAMPLES, and wherever they start with "$ ". Notes go on the
lines before a block, as "<!-- NOTE -->", or "; NOTE" in a man page:

  given: TEXT       declarations or commands to put first
  file: NAME        save the block, for later ones to use
  exit: N           the exit status to expect
  needs: PROGRAM    skip if that is not installed
  tested by: PATH   it cannot run in the scratch folder; that file tests it
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROSE = {"text", "json", "jsonl", "mermaid"}
NOTE = re.compile(r"(?:<!--|;) (given|file|exit|needs|tested by): (.*?)(?: -->)?")
SYSTEM_HEADERS = ["errno", "stdbool", "stdio", "stdlib", "string", "sys/mman", "unistd"]


class Failure(Exception):
    pass


@dataclass
class Block:
    line: int
    language: str
    text: str
    notes: dict[str, str]


def man_language(section: str, text: str) -> str:
    """scdoc's literal blocks name no language."""
    if text.startswith("$ "):
        return "console"
    if not section.startswith("EXAMPLE"):
        return "text"
    return "c" if re.search(r"[;{}]$", text, re.MULTILINE) else "sh"


def blocks(page: Path) -> Iterator[Block]:
    notes: dict[str, str] = {}
    section = ""
    lines = enumerate(page.read_text().splitlines(), 1)
    for number, line in lines:
        if note := NOTE.fullmatch(line.strip()):
            notes[note[1]] = (notes.get(note[1], "") + "\n" + note[2]).strip()
        elif fence := re.fullmatch(r"(\s*)```(.*)", line):
            text = ""
            for _, inner in lines:
                if inner.strip() == "```":
                    break
                text += inner.removeprefix(fence[1]) + "\n"
            language = fence[2]
            if page.suffix == ".scd":
                text = re.sub(r"\\(.)", r"\1", text)
                language = man_language(section, text)
            yield Block(number, language, text, notes)
            notes = {}
        elif line.startswith("# "):
            section = line[2:]


def squeezed(text: str) -> str:
    return "".join(f"\n{line.strip()}\n" for line in text.splitlines() if line.strip())


class Checker:
    def __init__(self, source: Path, build: Path, prefix: Path) -> None:
        self.source, self.build = source, build
        quotable = [
            *source.glob("examples/**/*"),
            *source.glob("abi/**/*"),
            *source.glob("tests/install/**/*"),
        ]
        self.quotable = [squeezed(path.read_text()) for path in quotable if path.is_file()]
        self.headers = [*SYSTEM_HEADERS, *(f"reltap/{h.stem}" for h in source.glob("abi/*/*.h"))]
        pkgconfig = next(prefix.glob("**/reltap.pc")).parent
        self.environment = os.environ | {
            "PATH": f"{prefix}/bin:{build}/bin:{os.environ['PATH']}",
            "CPATH": f"{prefix}/include",
            "CMAKE_PREFIX_PATH": str(prefix),
            "PKG_CONFIG_PATH": str(pkgconfig),
            "LIBRARY_PATH": str(pkgconfig.parent),
            "LD_LIBRARY_PATH": str(pkgconfig.parent),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
            "OMPI_MCA_btl": "self,vader",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_oob_tcp_if_include": "lo",
        }

    def is_quoted(self, block: Block) -> bool:
        pieces = re.split(r"^\s*(?:/\* )?\.\.\.(?: \*/)?$", block.text, flags=re.MULTILINE)
        return any(all(squeezed(piece) in text for piece in pieces) for text in self.quotable)

    def shell(self, folder: Path, script: str, expected: int = 0) -> None:
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=120,
            check=False,
        )
        if done.returncode != expected:
            raise Failure(f"exit status {done.returncode}, not {expected}:\n{done.stdout}")

    def check_c(self, folder: Path, block: Block) -> None:
        compiler = "cc -D_GNU_SOURCE -Wall -Wno-unused -Werror example.c"
        example = folder / "example.c"
        includes = "".join(f"#include <{name}.h>\n" for name in self.headers)
        if re.search(r"^int main\(", block.text, re.MULTILINE):
            example.write_text(("" if "#include" in block.text else includes) + block.text)
            libraries = "$(pkg-config --libs $(ls $PKG_CONFIG_PATH/*.pc | grep -v static.pc))"
            self.shell(folder, f"{compiler} -o example {libraries}; ./example")
            return
        text = block.notes.get("given", "") + "\n" + block.text
        example.write_text(includes + text)
        try:
            self.shell(folder, f"{compiler} -fsyntax-only")
        except Failure:
            example.write_text(f"{includes}int example(void)\n{{\n{text}return 0;\n}}\n")
            self.shell(folder, f"{compiler} -fsyntax-only")

    def check_commands(self, folder: Path, block: Block) -> None:
        script = block.text
        if block.language == "console":
            script = "".join(re.findall(r"^\$ ((?:.*\\\n)*.*\n)", script, re.MULTILINE))
        if re.search(r"\b(sudo|apt-get|ssh)\b|--host|://", script):
            raise Failure("this would reach beyond the test's folder: add a 'tested by' note")
        script = block.notes.get("given", "") + "\n" + script
        self.shell(folder, script, int(block.notes.get("exit", 0)))

    def check(self, folder: Path, block: Block) -> None:
        if "file" in block.notes:
            (folder / block.notes["file"]).parent.mkdir(exist_ok=True)
            (folder / block.notes["file"]).write_text(block.text)
        absent = [name for name in block.notes.get("needs", "").split() if not shutil.which(name)]
        if absent:
            print(f"skipped: an example needs {', '.join(absent)}")
        elif "tested by" in block.notes:
            if not (self.source / block.notes["tested by"]).is_file():
                raise Failure(f"there is no {block.notes['tested by']}")
        elif block.language in ("sh", "bash", "console"):
            self.check_commands(folder, block)
        elif block.language in PROSE or self.is_quoted(block):
            pass
        elif block.language == "c":
            self.check_c(folder, block)
        elif "file" in block.notes:
            pass  # a later command runs it
        else:
            raise Failure(
                f"a block in '{block.language}' must be quoted from examples/"
                if block.language
                else "the block names no language"
            )

    def check_page(self, page: Path) -> Iterator[bool]:
        with tempfile.TemporaryDirectory(prefix="reltap-docs.") as name:
            folder = Path(name)
            shutil.copytree(self.source / "examples", folder / "examples")
            shutil.copytree(self.source / "bindings", folder / "bindings")
            (folder / "abi").symlink_to(self.source / "abi")
            (folder / "build").mkdir()
            for part in ("bin", "lib", "examples"):
                (folder / "build" / part).symlink_to(self.build / part)
            for block in blocks(page):
                try:
                    self.check(folder, block)
                    yield True
                except (Failure, subprocess.TimeoutExpired) as failure:
                    print(f"{page}:{block.line}: {failure}")
                    yield False


def main() -> int:
    source, build, prefix, *pages = (Path(argument).resolve() for argument in sys.argv[1:])
    pages = pages or [
        *source.glob("README.md"),
        *sorted(source.glob("docs/*.md")),
        *sorted(source.glob("docs/man/*.scd")),
    ]
    checker = Checker(source, build, prefix)
    results = [passed for page in pages for passed in checker.check_page(page)]
    print(f"{results.count(True)} blocks hold, {results.count(False)} do not")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Usage: check.py SOURCE BUILD [NM]

Checks, from the symbols of the object files in BUILD, that the code of src/ and plugins/ depends
only in the ways that src/layers.txt allows.
"""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple


class Layer(NamedTuple):
    height: int
    kind: str
    globs: list[str]


class Unit(NamedTuple):
    file: str
    layer: Layer
    defines: set[str]
    uses: set[str]


def read_layers(table: Path) -> list[Layer]:
    rows = [line.split() for line in table.read_text().splitlines() if re.match("[^#]", line)]
    return [Layer(height, kind, globs) for height, (kind, *globs) in enumerate(rows)]


def read_units(source: Path, build: Path, nm: str) -> Iterator[Unit]:
    layers = read_layers(source / "src/layers.txt")
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = Path(entry["directory"], words[words.index("-o") + 1])
        if output.relative_to(build).parts[0] not in ("src", "plugins"):
            continue
        file = str(Path(entry["file"]).relative_to(source))
        homes = [layer for layer in layers if any(fnmatch(file, glob) for glob in layer.globs)]
        if not homes:
            sys.exit(f"{file} is in no layer of src/layers.txt")
        listing = subprocess.check_output([nm, "--extern-only", "--portability", output], text=True)
        symbols = [line.split()[:2] for line in listing.splitlines()]
        # A weak reference (v or w) is no dependency: the object works without the symbol.
        defines = {name for name, kind in symbols if kind not in "Uvw"}
        yield Unit(file, homes[0], defines, {name for name, kind in symbols if kind == "U"})


def may_use(user: Layer, provider: Layer, public: bool) -> bool:
    if user == provider:
        return True
    if provider.height > user.height:
        return False
    return public or provider.kind == "shared" or user.kind == provider.kind == "core"


def main(source: Path, build: Path, nm: str = "nm") -> int:
    units = list(read_units(source, build, nm))
    headers = "".join(header.read_text() for header in source.glob("abi/reltap/*.h"))
    public = set(re.findall(r"^RELTAP_API [^(;]*?(\w+)[(;]", headers, re.MULTILINE))
    faults = []
    for user in units:
        for name in sorted(user.uses):
            # Separate programs and libraries may each define the same name.
            providers = [unit for unit in units if name in unit.defines]
            if providers and not any(
                may_use(user.layer, p.layer, name in public) for p in providers
            ):
                faults.append(f"{user.file} uses {name} of {providers[0].file}")
    print(*faults, f"{len(units)} objects, {len(faults)} uses against src/layers.txt", sep="\n")
    return 1 if faults or not units else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), *sys.argv[3:]))

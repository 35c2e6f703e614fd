"""Usage: compare.py RELEASED CURRENT

Compares two folders of abidw's files. Everything that RELEASED says must still hold in CURRENT,
which may say more: new fields, constants and types, and new symbols under a new version.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element


def spell(types: dict[str, Element], user: Element) -> str:
    """The type that an element refers to. Structs and enums go by name, so that they may grow."""
    if user.get("is-variadic"):
        return "..."
    node = types[user.attrib["type-id"]]
    if node.tag == "typedef-decl":
        return spell(types, node)
    if node.tag == "pointer-type-def":
        return f"{spell(types, node)} *"
    if node.tag == "qualified-type-def":
        return " ".join([spell(types, node), *filter(node.get, ("const", "volatile"))])
    if node.tag == "array-type-def":
        return spell(types, node) + "".join(f"[{size.get('length')}]" for size in node)
    if node.tag == "function-type":
        parameters = ", ".join(spell(types, each) for each in node.findall("parameter"))
        return f"{spell(types, node.findall('return')[0])} ({parameters})"
    return node.attrib["name"]


def facts(file: Path) -> Iterator[str]:
    corpus = ElementTree.parse(file).getroot()
    types = {node.attrib["id"]: node for node in corpus.iter() if "id" in node.attrib}
    yield f"the SONAME is {corpus.get('soname')}"
    for node in corpus.iter("enumerator"):
        yield f"{node.get('name')} is {node.get('value')}"
    for node in [*corpus.iter("typedef-decl"), *corpus.findall("abi-instr/var-decl")]:
        yield f"{node.get('name')} is {spell(types, node)}"
    for node in [*corpus.iter("class-decl"), *corpus.iter("union-decl")]:
        for member in node.findall("data-member"):
            yield (
                f"{node.get('name')}.{member[0].get('name')} is {spell(types, member[0])}"
                f" at bit {member.get('layout-offset-in-bits', 0)}"
            )
    versions: dict[str, list[str]] = {}
    for node in corpus.findall(".//elf-symbol[@version]"):
        versions.setdefault(node.attrib["version"], []).append(node.attrib["name"])
        yield f"{node.get('name')}@{node.get('version')} is exported, of {node.get('type')}"
    for version, names in versions.items():
        yield f"{version} has {len(names)} symbols"


def main(released: Path, current: Path) -> int:
    broken = [
        f"{file}: it no longer holds that {fact}"
        for file in sorted(released.iterdir())
        for fact in sorted(set(facts(file)) - set(facts(current / file.name)))
    ]
    for line in broken:
        print(line, file=sys.stderr)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))

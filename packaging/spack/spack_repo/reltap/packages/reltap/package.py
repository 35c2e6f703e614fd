"""reltap for Spack 1.0 and later. docs/installing.md has the commands."""

from pathlib import Path

from spack.package import depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage

# Each variant is the CMake option RELTAP_WITH_<NAME>: its default, what it adds, and what it needs.
PARTS = {
    "tools": (True, "patch-audit", ["elfutils", "jansson"]),
    "libfabric": (True, "the libfabric plugin", ["libfabric@1.13:"]),
    "ofi": (False, "the libfabric registrar and transport", ["libfabric@1.9:"]),
    "uring": (False, "the io_uring registrar", ["liburing@2.2:"]),
    "verbs": (False, "the verbs registrar", ["rdma-core"]),
}


class Reltap(CMakePackage):
    """A memory-release monitor and function hooks for Linux processes."""

    # The checkout that holds this file.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")
    version("main", branch="main")

    requires("platform=linux")
    requires("target=x86_64:", "target=aarch64:", policy="one_of")

    depends_on("c", type="build")
    depends_on("cmake@3.18:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("libffi")

    for part, (default, adds, needs) in PARTS.items():
        variant(part, default=default, description=f"Build {adds}")
        for need in needs:
            depends_on(need, when=f"+{part}")

    variant("manual", default=False, description="Build the man pages")
    depends_on("scdoc", type="build", when="+manual")

    def cmake_args(self) -> "list[str]":
        return [
            self.define("RELTAP_TESTS", False),
            self.define_from_variant("RELTAP_WITH_ATTACH", "tools"),
            *(
                self.define_from_variant(f"RELTAP_WITH_{part.upper()}", part)
                for part in [*PARTS, "manual"]
            ),
        ]

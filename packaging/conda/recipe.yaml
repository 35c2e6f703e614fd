# docs/installing.md has the command. variants.yaml has the versions to build with.
package:
  name: reltap
  version: 1.2.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  # The registrars for verbs and libfabric are left out. They would bring a second copy of those
  # libraries into the environment, ahead of the site's.
  script:
    - >-
      cmake -G Ninja -B conda-build $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release
      -DCMAKE_INSTALL_PREFIX=$PREFIX -DCMAKE_INSTALL_LIBDIR=lib -DRELTAP_TESTS=OFF
      -DRELTAP_WITH_{TOOLS,ATTACH,LIBFABRIC,URING}=ON -DRELTAP_WITH_{OFI,VERBS,MANUAL}=OFF
    - cmake --build conda-build --parallel $CPU_COUNT
    - cmake --install conda-build
    - rm -r $PREFIX/share/modulefiles

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ stdlib('c') }}
    - cmake
    - ninja
    - pkg-config
  host:
    - elfutils
    - jansson
    - libfabric
    - libffi
    - liburing
    # For pkg-config, since the file of elfutils names them.
    - liblzma-devel
    - zlib
    - zstd
  # The plugin takes only headers from libfabric, and serves whichever copy a job loads.
  ignore_run_exports:
    from_package:
      - libfabric
      - liblzma-devel
      - zlib
      - zstd

tests:
  - script:
      - patch-audit run --plugin stats -- ls

about:
  summary: Memory-release monitor and function hooks for Linux processes
  license: MIT
  license_file: LICENSE

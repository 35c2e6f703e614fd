# Toolchain file: cross-builds for aarch64 against the folder that scripts/sysroot fills, and runs
# the tests under qemu-user. QEMU_PAGESIZE in their environment sets the page size.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

get_filename_component(sysroot ${CMAKE_CURRENT_LIST_DIR}/../build-sysroot ABSOLUTE)
set(RELTAP_SYSROOT ${sysroot} CACHE PATH "The folder that scripts/sysroot filled")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES RELTAP_SYSROOT)
if(NOT EXISTS ${RELTAP_SYSROOT}/usr/include)
  message(FATAL_ERROR "No arm64 libraries in ${RELTAP_SYSROOT}: run scripts/sysroot")
endif()

set(CMAKE_SYSROOT ${RELTAP_SYSROOT})
set(CMAKE_C_FLAGS_INIT -B${CMAKE_SYSROOT}/linkers)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR}
    ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)

# "max" enforces BTI. With large pages, QEMU 7 takes the start of the loader's own heap for unmapped:
# SVE faults there, and system calls fail. A large TLS block makes the loader map a new heap.
# G_SLICE keeps a forked child from finding the emulator's own allocator locked.
set(CMAKE_CROSSCOMPILING_EMULATOR env G_SLICE=always-malloc
    qemu-aarch64 -cpu max,sve=off,pauth-impdef=on -L ${CMAKE_SYSROOT}
    -E GLIBC_TUNABLES=glibc.rtld.optional_static_tls=65536
    CACHE STRING "What runs the programs that are built")

# elf_fixture(NAME SOURCE [NEEDS fixture...] [COMPILE option...] [LINK option...]) builds
# tests/lib/elf_NAME.so, which binds lazily unless told otherwise.
function(elf_fixture name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "NEEDS;COMPILE;LINK")
  list(TRANSFORM arg_NEEDS PREPEND fixture_elf_)
  reltap_fixture(elf_${name} fixtures/${source})
  target_compile_options(fixture_elf_${name} PRIVATE ${arg_COMPILE})
  target_link_options(fixture_elf_${name} PRIVATE LINKER:-z,lazy,--no-as-needed ${arg_LINK})
  target_link_libraries(fixture_elf_${name} PRIVATE ${arg_NEEDS} ${CMAKE_DL_LIBS})
  add_dependencies(elf_fixtures fixture_elf_${name})
endfunction()
add_custom_target(elf_fixtures)

elf_fixture(provider provider.c COMPILE -DSTEP=1)
elf_fixture(other_provider provider.c COMPILE -DSTEP=50)

foreach(linker IN ITEMS bfd gold lld mold)
  check_linker_flag(C -fuse-ld=${linker} RELTAP_HAVE_${linker})
  if(RELTAP_HAVE_${linker})
    set(caller caller.c NEEDS provider LINK -fuse-ld=${linker})
    elf_fixture(${linker}_no_relro ${caller} LINKER:-z,norelro)
    elf_fixture(${linker}_partial_relro ${caller} LINKER:-z,relro)
    elf_fixture(${linker}_full_relro ${caller} LINKER:-z,relro,-z,now)
    elf_fixture(${linker}_no_plt ${caller} LINKER:-z,relro COMPILE -fno-plt)
  endif()
endforeach()

if(RELTAP_HAVE_RELR)
  elf_fixture(relr caller.c NEEDS provider LINK LINKER:-z,pack-relative-relocs)
endif()
if(RELTAP_HAVE_lld)
  # The loader leaves the addresses in a read-only dynamic section unrelocated.
  elf_fixture(read_only_dynamic caller.c NEEDS provider LINK -fuse-ld=lld LINKER:-z,rodynamic)
endif()
elf_fixture(sysv_hash caller.c NEEDS provider LINK LINKER:--hash-style=sysv)
elf_fixture(large_pages caller.c NEEDS provider LINK LINKER:-z,now,-z,max-page-size=65536)
# The test takes this address first, so the bias is lower than the library's own addresses.
elf_fixture(high_address caller.c NEEDS provider
  LINK -fuse-ld=bfd LINKER:-Ttext-segment=0x500000000000)
# patchelf moves the dynamic section and its tables into a new last segment.
find_program(RELTAP_PATCHELF patchelf)
if(RELTAP_PATCHELF)
  elf_fixture(patchelf caller.c NEEDS provider)
  add_custom_command(TARGET fixture_elf_patchelf POST_BUILD VERBATIM
    COMMAND ${RELTAP_PATCHELF} --add-needed libm.so.6 $<TARGET_FILE:fixture_elf_patchelf>)
endif()
elf_fixture(no_start_files caller.c NEEDS provider LINK -nostartfiles)

elf_fixture(caller caller.c NEEDS provider)
elf_fixture(other_caller caller.c NEEDS other_provider)
elf_fixture(bare_caller bare_caller.c)
elf_fixture(dependent bare_caller.c NEEDS caller)
elf_fixture(broken broken.c NEEDS caller)
elf_fixture(nested nested.c NEEDS provider COMPILE "-DINNER=\"$<TARGET_FILE:fixture_elf_caller>\"")
elf_fixture(pointers pointers.c NEEDS provider)
elf_fixture(versions versions.c
  LINK LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/fixtures/versions.map)
elf_fixture(versions_caller versions_caller.c NEEDS versions)
elf_fixture(unversioned_caller versions_caller.c COMPILE -DUNVERSIONED)

elf_fixture(tucked_away provider.c COMPILE -DSTEP=7)
set_target_properties(fixture_elf_tucked_away PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tucked_away)
elf_fixture(opener opener.c NEEDS other_provider versions LINK LINKER:--enable-new-dtags)
set_target_properties(fixture_elf_opener PROPERTIES BUILD_RPATH $ORIGIN/tucked_away)

add_library(test_marking STATIC marking.c)
target_link_libraries(test_marking PUBLIC test_listener)
add_dependencies(test_marking elf_fixtures)

foreach(name IN ITEMS layouts bindings late_objects loader undo profiled no_memory)
  reltap_test(patcher_${name} SOURCES ${name}.c LIBRARIES test_marking LABELS patcher)
endforeach()

reltap_test(patcher_forks SOURCES forks.c LIBRARIES test_marking LABELS patcher TIMEOUT 600)

set_target_properties(test_patcher_profiled test_patcher_no_memory PROPERTIES ENABLE_EXPORTS ON)

# Without sites the patcher learns of loading and unloading in other ways.
foreach(name IN ITEMS layouts bindings late_objects loader no_memory)
  reltap_variant(patcher_${name} reloc ENVIRONMENT RELTAP_SOURCES=reloc)
endforeach()

foreach(kind IN ITEMS pie no_pie)
  reltap_test(patcher_${kind} SOURCES program.c LABELS patcher
    LIBRARIES test_marking fixture_elf_provider)
  target_link_options(test_patcher_${kind} PRIVATE LINKER:-z,lazy)
endforeach()
target_link_options(test_patcher_pie PRIVATE -pie)
target_link_options(test_patcher_no_pie PRIVATE -no-pie)
set_target_properties(test_patcher_no_pie PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(test_patcher_no_pie PRIVATE -fno-pie)

if(RELTAP_CPU STREQUAL x86_64)
  reltap_test(patcher_marked_plt SOURCES marked_plt.c LIBRARIES test_marking LABELS patcher)
  set_tests_properties(patcher_marked_plt PROPERTIES
    ENVIRONMENT GLIBC_TUNABLES=glibc.cpu.plt_rewrite=1)
endif()

elf_fixture(auditor_of_bindings auditor.c)
elf_fixture(auditor_of_calls auditor.c COMPILE -DENTER)
foreach(kind IN ITEMS bindings calls)
  reltap_test(patcher_audited_${kind} SOURCES audited.c LIBRARIES test_marking LABELS patcher)
  target_compile_definitions(test_patcher_audited_${kind} PRIVATE
    AUDITOR_SEES_CALLS=$<STREQUAL:${kind},calls>)
  target_link_options(test_patcher_audited_${kind} PRIVATE -fuse-ld=bfd
    LINKER:-z,now,--audit=$<TARGET_FILE:fixture_elf_auditor_of_${kind}>)
endforeach()

if(RELTAP_PATCHELF)
  reltap_fixture(static_runtime fixtures/runtime.c)
  target_link_libraries(fixture_static_runtime PRIVATE reltap::static)
  reltap_fixture(shared_runtime fixtures/runtime.c)
  target_link_libraries(fixture_shared_runtime PRIVATE reltap::reltap)
  reltap_test(patcher_vendored SOURCES vendored.c LIBRARIES test_process LABELS patcher)
  add_dependencies(test_patcher_vendored fixture_static_runtime fixture_shared_runtime)
else()
  message(STATUS "reltap: leaving out the tests of vendored copies: needs patchelf")
endif()

reltap_sanitize(patcher_layouts)

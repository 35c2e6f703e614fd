if(NOT RELTAP_AUDIT_FOUND)
  return()
endif()

add_library(audit_harness STATIC harness.c)
target_link_libraries(audit_harness PUBLIC test_support PkgConfig::RELTAP_AUDIT)
add_dependencies(audit_harness patch-audit)

add_library(audit_fuzz_targets STATIC fuzz/targets.c fuzz/code.c fuzz/frames.c
  ../../src/audit/attach/filter.c
  ../../src/host/services/eh_frame.c ../../src/host/services/frame_rules.c)
target_link_libraries(audit_fuzz_targets PUBLIC reltap_audit)

reltap_test(audit_parts SOURCES parts.c LIBRARIES audit_harness reltap_audit LABELS sanitize)
reltap_test(audit_file SOURCES file.c LIBRARIES audit_harness LABELS sanitize TIMEOUT 300)

# The rest inspect processes of the CPU that they run on.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

reltap_test(audit_cli SOURCES cli.c LIBRARIES audit_harness LABELS sanitize)
reltap_test(audit_fuzz SOURCES fuzz/seeded.c LIBRARIES audit_harness audit_fuzz_targets
            LABELS sanitize TIMEOUT 300)
add_dependencies(test_audit_fuzz fixture_frame_narrow test_plugins_stacks)
reltap_test(audit_needed SOURCES needed.c LIBRARIES audit_harness LABELS sanitize)
reltap_test(audit_system SOURCES system.c LIBRARIES audit_harness TIMEOUT 600)
reltap_test(audit_ordinary SOURCES ordinary.c LIBRARIES audit_harness TIMEOUT 300)
reltap_test(audit_patched SOURCES patched.c LIBRARIES audit_harness LABELS sanitize)
reltap_test(audit_baseline SOURCES baseline.c LIBRARIES audit_harness LABELS sanitize)
reltap_test(audit_interposers SOURCES interposers.c LIBRARIES audit_harness TIMEOUT 300)
reltap_test(audit_libraries SOURCES libraries.c LIBRARIES audit_harness)
reltap_test(audit_caches SOURCES caches.c LIBRARIES audit_harness TIMEOUT 300)
reltap_test(audit_reltap SOURCES reltap.c LIBRARIES audit_harness)
reltap_test(audit_doctor SOURCES doctor.c LIBRARIES audit_harness TIMEOUT 300)

reltap_fixture(audit_embedder fixtures/embedder.c)
target_link_libraries(fixture_audit_embedder PRIVATE reltap Threads::Threads)
add_dependencies(test_audit_reltap fixture_audit_embedder)
add_dependencies(test_audit_caches fixture_audit_embedder)
add_dependencies(test_audit_libraries fixture_audit_embedder)

reltap_optional(AUDIT_UCS "patch-audit's test on UCX's cache" ucx-ucs)
if(AUDIT_UCS_FOUND)
  reltap_fixture(audit_ucx_cache fixtures/ucx_cache.c)
  target_link_libraries(fixture_audit_ucx_cache PRIVATE PkgConfig::AUDIT_UCS)
  add_dependencies(test_audit_caches fixture_audit_ucx_cache)
endif()

reltap_optional(AUDIT_FABRIC "patch-audit's test on libfabric's cache" libfabric>=1.14)
if(AUDIT_FABRIC_FOUND)
  reltap_fixture(audit_fabric_user fixtures/fabric_user.c)
  target_link_libraries(fixture_audit_fabric_user PRIVATE PkgConfig::AUDIT_FABRIC)
  add_dependencies(test_audit_caches fixture_audit_fabric_user)
endif()

reltap_optional(AUDIT_MPI "patch-audit's test on MPI ranks" ompi-c)
if(AUDIT_MPI_FOUND)
  add_executable(audit_rank fixtures/rank.c)
  target_link_libraries(audit_rank PRIVATE PkgConfig::AUDIT_MPI ${CMAKE_DL_LIBS})
  add_dependencies(test_audit_interposers audit_rank)
  add_dependencies(test_audit_caches audit_rank)
endif()

# Needs clang, and -fsanitize=fuzzer-no-link,address in CMAKE_C_FLAGS.
if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  foreach(target IN ITEMS code elf process maps cache baseline records text frames filter)
    add_executable(fuzz_${target} fuzz/libfuzzer.c)
    target_compile_definitions(fuzz_${target} PRIVATE FUZZ_TARGET=fuzz_${target})
    target_link_libraries(fuzz_${target} PRIVATE audit_fuzz_targets -fsanitize=fuzzer)
  endforeach()
endif()

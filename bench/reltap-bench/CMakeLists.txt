# The program links no monitor, so that each peer's process holds only that peer.
add_executable(reltap-bench main.c results.c sample.c steps.c system.c)
set_target_properties(reltap-bench PROPERTIES ENABLE_EXPORTS ON)
target_include_directories(reltap-bench PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(reltap-bench PUBLIC BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(reltap-bench PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# bench_group(NAME SOURCES file... [LIBRARIES lib...]) adds the group NAME, as the module
# bench/groups/NAME.so and the target bench_NAME. bench.h says how to write one.
function(bench_group name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(bench_${name} MODULE ${arg_SOURCES})
  target_link_libraries(bench_${name} PRIVATE reltap-bench ${arg_LIBRARIES})
  set_target_properties(bench_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench/groups)
  set_property(TARGET reltap-bench APPEND PROPERTY BENCH_GROUPS "\"${name}\"")
endfunction()
set_source_files_properties(main.c PROPERTIES COMPILE_DEFINITIONS
  "BENCH_GROUPS=$<JOIN:$<TARGET_PROPERTY:reltap-bench,BENCH_GROUPS>,$<COMMA>>")

bench_group(hooks SOURCES groups/hooks.c groups/hooks_loading.c groups/hooks_steps.c
            LIBRARIES adapter_load reltap_base)
bench_group(alloc SOURCES groups/alloc.c LIBRARIES adapter_load reltap)
add_library(bench_names MODULE ${PROJECT_SOURCE_DIR}/tests/hooks/names.S)
set_target_properties(bench_names PROPERTIES
  LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(bench_alloc PRIVATE NAMES_LIBRARY="$<TARGET_FILE:bench_names>")
add_dependencies(bench_alloc bench_names)

bench_group(search SOURCES groups/search.c LIBRARIES reltap reltap_decoder)

reltap_optional(BENCH_CMOCKA "the benchmark's coverage group" cmocka)
if(BENCH_CMOCKA_FOUND)
  set(ways ${PROJECT_SOURCE_DIR}/tests/monitor/ways)
  bench_group(coverage LIBRARIES adapter_load test_process
    SOURCES groups/coverage.c ${ways}/memory_ways.c ${ways}/file_ways.c ${ways}/library_ways.c)
endif()

bench_group(cache SOURCES groups/cache.c groups/cache_misses.c groups/cache_peers.c
            LIBRARIES reltap)
if(TARGET reltap::uring)
  target_sources(bench_cache PRIVATE groups/cache_pins.c)
  target_compile_definitions(bench_cache PRIVATE HAVE_URING)
  target_link_libraries(bench_cache PRIVATE reltap::uring PkgConfig::RELTAP_URING)
endif()
# Later versions of UCX have another ucs_rcache_get.
reltap_optional(BENCH_RCACHE "ucs_rcache as a peer" ucx-ucs>=1.12 ucx-ucs<1.16)
if(BENCH_RCACHE_FOUND)
  target_compile_definitions(bench_cache PRIVATE HAVE_UCX)
  target_link_libraries(bench_cache PRIVATE PkgConfig::BENCH_RCACHE)
endif()

reltap_optional(BENCH_MPI "the benchmark's shm and mpi groups" ompi-c)
find_program(BENCH_MPIRUN NAMES mpirun.openmpi mpirun)
set(launching LAUNCH="${CMAKE_CURRENT_SOURCE_DIR}/groups/launch" MPIRUN="${BENCH_MPIRUN}")
if(BENCH_MPI_FOUND AND BENCH_MPIRUN)
  add_executable(bench_shm_ranks groups/shm_ranks.c)
  target_link_libraries(bench_shm_ranks PRIVATE reltap::transport PkgConfig::BENCH_MPI)
  set_target_properties(bench_shm_ranks PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  bench_group(shm SOURCES groups/shm.c)
  target_compile_definitions(bench_shm PRIVATE ${launching} RANKS="$<TARGET_FILE:bench_shm_ranks>")
  add_dependencies(bench_shm bench_shm_ranks)
endif()

if(BENCH_MPI_FOUND AND BENCH_MPIRUN AND TARGET patch-audit)
  add_executable(bench_mpi_rank groups/mpi_rank.c)
  target_link_libraries(bench_mpi_rank PRIVATE PkgConfig::BENCH_MPI)
  set_target_properties(bench_mpi_rank PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  bench_group(mpi SOURCES groups/mpi.c)
  target_compile_definitions(bench_mpi PRIVATE ${launching} RANK="$<TARGET_FILE:bench_mpi_rank>")
  add_dependencies(bench_mpi bench_mpi_rank reltap_product)

  add_executable(bench_calls_OPENMPI groups/mpi_calls.c)
  target_link_libraries(bench_calls_OPENMPI PRIVATE PkgConfig::BENCH_MPI ${CMAKE_DL_LIBS})
  set(libraries OPENMPI)
  if(BENCH_RCACHE_FOUND)
    add_executable(bench_calls_UCX groups/mpi_calls.c)
    target_link_libraries(bench_calls_UCX PRIVATE PkgConfig::BENCH_RCACHE)
    target_compile_definitions(bench_calls_UCX PRIVATE HAVE_UCX)
    list(APPEND libraries UCX)
  endif()
  foreach(library IN LISTS libraries)
    set(calls bench_calls_${library})
    set_target_properties(${calls} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_definitions(bench_mpi PRIVATE CALLS_${library}="$<TARGET_FILE:${calls}>")
    add_dependencies(bench_mpi ${calls})
  endforeach()
endif()

# The object that the hooks group loads thousands of copies of.
add_library(bench_filler MODULE groups/hooks_filler.c)
target_link_options(bench_filler PRIVATE -s LINKER:-z,now,-z,relro)
set_target_properties(bench_filler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(bench_hooks PRIVATE FILLER="$<TARGET_FILE:bench_filler>")
add_dependencies(bench_hooks bench_filler)

if(RELTAP_AUDIT_FOUND)
  bench_group(audit SOURCES groups/audit.c)
  target_compile_definitions(bench_audit PRIVATE FILLER="$<TARGET_FILE:bench_filler>")
  add_dependencies(bench_audit bench_filler patch-audit)
endif()

if(TARGET reltap_plugin_heap AND TARGET patch-audit AND CMAKE_CXX_COMPILER)
  add_executable(bench_heap_index groups/heap_index.cc)
  target_link_libraries(bench_heap_index PRIVATE Threads::Threads)
  set_target_properties(bench_heap_index PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  bench_group(heap SOURCES groups/heap.c)
  target_compile_definitions(bench_heap PRIVATE INDEXER="$<TARGET_FILE:bench_heap_index>")
  add_dependencies(bench_heap bench_heap_index patch-audit reltap_preload reltap_plugin_heap)
endif()

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME bench COMMAND ${CMAKE_COMMAND}
    -DBENCH=$<TARGET_FILE:reltap-bench> -P ${CMAKE_CURRENT_SOURCE_DIR}/smoke.cmake)
  set_tests_properties(bench PROPERTIES LABELS bench TIMEOUT 240)
endif()

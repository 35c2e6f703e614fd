# Whole MPI jobs under `patch-audit run --mpi`, with Debian's Open MPI and with whichever of
# conda-forge's stacks scripts/vm-prepare-conda has installed.
reltap_optional(TEST_MPI "the tests of whole MPI jobs" ompi-c)
if(NOT TEST_MPI_FOUND OR NOT TARGET patch-audit)
  return()
endif()

execute_process(COMMAND bash -c "source scripts/vm-guest/cache.sh && vm_cache $(host_arch)"
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE conda OUTPUT_STRIP_TRAILING_WHITESPACE)

add_library(test_stacks OBJECT stacks.c)
target_compile_definitions(test_stacks PUBLIC CONDA="${conda}")
target_link_libraries(test_stacks PUBLIC test_support)

add_executable(mpi_rank_system rank.c)
target_link_libraries(mpi_rank_system PRIVATE PkgConfig::TEST_MPI)
add_dependencies(test_stacks mpi_rank_system reltap_product)
foreach(stack openmpi mpich)
  if(EXISTS ${conda}/${stack}/lib/libmpi.so)
    add_executable(mpi_rank_${stack} rank.c)
    target_include_directories(mpi_rank_${stack} SYSTEM PRIVATE ${conda}/${stack}/include)
    target_link_libraries(mpi_rank_${stack} PRIVATE ${conda}/${stack}/lib/libmpi.so)
    add_dependencies(test_stacks mpi_rank_${stack})
  endif()
endforeach()
# Intel MPI's runtime has no headers, and shares MPICH's ABI.
if(TARGET mpi_rank_mpich AND EXISTS ${conda}/intel-mpi/lib/libmpi.so.12)
  add_executable(mpi_rank_intel rank.c)
  target_compile_definitions(mpi_rank_intel PRIVATE WITHOUT_SESSIONS)
  target_include_directories(mpi_rank_intel SYSTEM PRIVATE ${conda}/mpich/include)
  target_link_libraries(mpi_rank_intel PRIVATE ${conda}/intel-mpi/lib/libmpi.so.12)
  add_dependencies(test_stacks mpi_rank_intel)
endif()

reltap_test(mpi_run SOURCES test_run.c)
add_dependencies(test_mpi_run reltap_product)
reltap_test(mpi_jobs SOURCES test_jobs.c LIBRARIES test_stacks LABELS mpi TIMEOUT 400)
reltap_test(mpi_verbs SOURCES test_verbs.c LIBRARIES test_stacks LABELS rdma TIMEOUT 1500)

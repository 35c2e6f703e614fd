# Jobs on two nodes under a real Slurm, as docs/jobs.md runs them.
if(NOT TARGET patch-audit OR CMAKE_CROSSCOMPILING)
  return()
endif()
reltap_optional(TEST_SLURM "the tests under Slurm" ompi-c)
if(NOT TEST_SLURM_FOUND)
  return()
endif()

add_executable(slurm_solver solver.c)
target_link_libraries(slurm_solver PRIVATE PkgConfig::TEST_SLURM)

reltap_test(slurm_jobs SOURCES jobs.c LIBRARIES audit_harness LABELS mpi packaging TIMEOUT 400)
target_compile_definitions(test_slurm_jobs PRIVATE CMAKE="${CMAKE_COMMAND}")
add_dependencies(test_slurm_jobs slurm_solver)

# Many ranks at once, with the variables that a launcher would set.
if(NOT TARGET patch-audit OR CMAKE_CROSSCOMPILING)
  return()
endif()

reltap_test(jobs_pid SOURCES pid.c LIBRARIES audit_harness LABELS sanitize)
reltap_test(jobs_report SOURCES report.c LIBRARIES audit_harness reltap_audit)
add_dependencies(test_jobs_report reltap_preload reltap_plugin_stats)
reltap_test(jobs_streams SOURCES streams.c LIBRARIES audit_harness)
add_dependencies(test_jobs_streams reltap_preload reltap_plugin_stats reltap_plugin_heap
                 reltap_plugin_trace)

reltap_fixture(libmpi_named library.c)
add_executable(jobs_solver solver.c)
target_compile_definitions(jobs_solver PRIVATE MPI_LIBRARY="$<TARGET_FILE:fixture_libmpi_named>")
target_link_libraries(jobs_solver PRIVATE ${CMAKE_DL_LIBS})
reltap_test(jobs_records SOURCES records.c LIBRARIES audit_harness)
add_dependencies(test_jobs_records jobs_solver fixture_libmpi_named reltap_preload
                 reltap_plugin_mpi)

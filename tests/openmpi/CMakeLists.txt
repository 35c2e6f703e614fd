# These use Open MPI's internal headers, which Debian installs whole only before version 5.
# tests/mpi has whole jobs.
reltap_optional(TEST_OPENMPI "the openmpi plugin's tests" "ompi-c<5")
if(NOT TEST_OPENMPI_FOUND)
  return()
endif()
find_library(OPEN_PAL_LIBRARY open-pal HINTS ${TEST_OPENMPI_LIBRARY_DIRS} REQUIRED)

add_library(test_grdma OBJECT grdma.c)
target_link_libraries(test_grdma PUBLIC test_buffers PkgConfig::TEST_OPENMPI ${OPEN_PAL_LIBRARY})

add_executable(openmpi_unmodified unmodified.c)
target_link_libraries(openmpi_unmodified PRIVATE test_grdma)
add_executable(told_openmpi ../telling/user.c)
target_link_libraries(told_openmpi PRIVATE test_grdma)

reltap_fixture(libopen-pal_next next_series.c)
target_include_directories(fixture_libopen-pal_next PRIVATE ${PROJECT_SOURCE_DIR}/plugins)

reltap_test(openmpi SOURCES test_openmpi.c LIBRARIES test_grdma test_loading)
reltap_test(openmpi_unknown SOURCES test_unknown.c LIBRARIES test_loading)
add_dependencies(test_openmpi reltap_plugin_openmpi mca_memory_reltap openmpi_unmodified)
add_dependencies(test_openmpi_unknown reltap_plugin_openmpi mca_memory_reltap
                 fixture_libopen-pal_next)

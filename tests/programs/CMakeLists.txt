if(CMAKE_CROSSCOMPILING)
  return()
endif()

reltap_fixture(listener listener.c)
target_link_libraries(fixture_listener PRIVATE reltap)

reltap_test(programs SOURCES test_programs.c TIMEOUT 600)
add_dependencies(test_programs fixture_listener)

reltap_optional(TEST_MPI "the tests of MPI jobs" ompi-c)
if(TEST_MPI_FOUND)
  add_executable(mpi_exchange exchange.c)
  add_executable(mpi_exchange_listening exchange.c)
  target_compile_definitions(mpi_exchange_listening PRIVATE LISTENING)
  target_link_libraries(mpi_exchange PRIVATE PkgConfig::TEST_MPI)
  target_link_libraries(mpi_exchange_listening PRIVATE PkgConfig::TEST_MPI fixture_listener)
  add_dependencies(test_programs mpi_exchange mpi_exchange_listening)
endif()

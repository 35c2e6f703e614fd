if(NOT OPENMPI4_FOUND)
  return()
endif()

add_executable(openmpi_rcache_job job.c)
target_link_libraries(openmpi_rcache_job
                      PRIVATE example_openmpi_bridge test_buffers PkgConfig::OPENMPI4)

reltap_test(openmpi_bridge SOURCES test_bridge.c)
add_dependencies(test_openmpi_bridge openmpi_rcache_job)

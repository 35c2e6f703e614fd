# The release hook is internal to Open MPI, and these calls are those of its 4.x series.
reltap_optional(OPENMPI4 "the Open MPI example" ompi-c<5)
if(OPENMPI4_FOUND)
  find_library(OPEN_PAL_LIBRARY open-pal HINTS ${OPENMPI4_LIBRARY_DIRS} REQUIRED)
  add_library(example_openmpi_bridge STATIC bridge.c)
  target_include_directories(example_openmpi_bridge PUBLIC .)
  target_link_libraries(example_openmpi_bridge PUBLIC reltap ${OPEN_PAL_LIBRARY})
endif()

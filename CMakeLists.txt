cmake_minimum_required(VERSION 3.18...3.25)
project(reltap VERSION 1.2.0 LANGUAGES C ASM
        DESCRIPTION "Memory-release monitor and function hooks for Linux processes")

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" RELTAP_TOP_LEVEL)
option(RELTAP_TESTS "Build the tests, examples and benchmark" ${RELTAP_TOP_LEVEL})
option(RELTAP_INSTALL "Add the install rules and build the man pages" ${RELTAP_TOP_LEVEL})
option(RELTAP_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Cpu.cmake)
include(cmake/Targets.cmake)
include(cmake/Parts.cmake)

# Inside another project, only what that project links is built.
set(on_demand)
if(NOT RELTAP_TOP_LEVEL AND NOT RELTAP_INSTALL AND NOT RELTAP_TESTS)
  set(on_demand EXCLUDE_FROM_ALL)
endif()
add_subdirectory(src ${on_demand})
add_subdirectory(plugins ${on_demand})

if(RELTAP_INSTALL)
  include(cmake/Install.cmake)
  if(RELTAP_TOP_LEVEL)
    include(cmake/Packages.cmake)
  endif()
endif()

if(RELTAP_TESTS)
  enable_testing()
  include(cmake/TestTools.cmake)
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()

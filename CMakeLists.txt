cmake_minimum_required(VERSION 3.21)
project(reltap VERSION 1.1.0 LANGUAGES C ASM
        DESCRIPTION "Memory-release monitor and function hooks for Linux processes")

option(RELTAP_TESTS "Build the tests, examples and benchmark" ${PROJECT_IS_TOP_LEVEL})
option(RELTAP_INSTALL "Add the install rules and build the man pages" ${PROJECT_IS_TOP_LEVEL})
option(RELTAP_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Cpu.cmake)
include(cmake/Targets.cmake)

add_subdirectory(src)
add_subdirectory(plugins)

if(RELTAP_INSTALL)
  include(cmake/Install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Packages.cmake)
  endif()
endif()

if(RELTAP_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()

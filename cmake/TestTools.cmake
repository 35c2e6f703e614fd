# Looks for the compilers and linkers that only the tests and the benchmark need. The results are
# CMAKE_CXX_COMPILER and RELTAP_HAVE_*, to which the tests' own checks add.
include(CheckLanguage)
include(CheckLinkerFlag)

# CMake would remember that one was missing, and its tests would skip after it had been installed.
get_cmake_property(cached CACHE_VARIABLES)
list(FILTER cached INCLUDE REGEX "^(CMAKE_CXX_COMPILER$|RELTAP_HAVE_)")
foreach(name IN LISTS cached)
  if(NOT ${name})
    unset(${name} CACHE)
  endif()
endforeach()

check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()

check_linker_flag(C LINKER:--fatal-warnings,-z,pack-relative-relocs RELTAP_HAVE_RELR)

reltap_optional(CMOCKA "the tests" cmocka)
if(NOT CMOCKA_FOUND)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

# reltap_test(NAME SOURCES file... [LIBRARIES lib...] [LABELS label...] [TIMEOUT seconds]) builds
# the cmocka program test_NAME and runs it as the test NAME. Exit status 77 means skipped.
function(reltap_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "SOURCES;LIBRARIES;LABELS")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 120)
  endif()
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE test_support ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES
    LABELS "${arg_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT ${arg_TIMEOUT})
endfunction()

# reltap_fixture(NAME SOURCE...) builds tests/lib/NAME.so, with default visibility, as the target
# fixture_NAME.
function(reltap_fixture name)
  add_library(fixture_${name} SHARED ${ARGN})
  target_link_libraries(fixture_${name} PRIVATE reltap::headers)
  target_compile_options(fixture_${name} PRIVATE $<$<COMPILE_LANGUAGE:C>:-Wno-missing-prototypes>)
  set_target_properties(fixture_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} C_VISIBILITY_PRESET default)
endfunction()

include(harness/Variants.cmake)
reltap_subdirectories()

# reltap_variant(TEST SUFFIX [ARGUMENTS argument...] [ENVIRONMENT NAME=value...]) runs the program of
# a reltap_test once more, as the test TEST_SUFFIX.
function(reltap_variant test suffix)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "ARGUMENTS;ENVIRONMENT")
  get_test_property(${test} LABELS labels)
  get_test_property(${test} TIMEOUT timeout)
  add_test(NAME ${test}_${suffix} COMMAND test_${test} ${arg_ARGUMENTS})
  set_tests_properties(${test}_${suffix} PROPERTIES
    LABELS "${labels}" SKIP_RETURN_CODE 77 TIMEOUT ${timeout} ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# reltap_skipped(NAME LABEL REASON) stands for a test that cannot be built here.
function(reltap_skipped name label reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_REGULAR_EXPRESSION "skipped: ")
endfunction()

# reltap_allocator_variants(TEST LABEL) runs a test under each replacement for malloc.
function(reltap_allocator_variants test label)
  set(preload LD_PRELOAD)
  if(CMAKE_CROSSCOMPILING_EMULATOR)
    set(preload QEMU_SET_ENV=LD_PRELOAD) # into the program, not into the emulator
  endif()
  foreach(file IN ITEMS libjemalloc.so.2 libtcmalloc_minimal.so.4 libmimalloc.so)
    string(REGEX MATCH "..malloc" name ${file})
    find_library(RELTAP_${name} ${file})
    if(RELTAP_${name})
      reltap_variant(${test} ${name} ENVIRONMENT
        ${preload}=${RELTAP_${name}} MIMALLOC_DECOMMIT_DELAY=0)
    else()
      reltap_skipped(${test}_${name} ${label} "${file} is not installed")
    endif()
  endforeach()
endfunction()

# reltap_sanitize(TEST...) marks tests that can run with the whole build under a sanitizer. The others
# need what sanitizers take away: RTLD_DEEPBIND, dlmopen, RUNPATH, or the allocator's own behaviour.
function(reltap_sanitize)
  set_property(TEST ${ARGN} APPEND PROPERTY LABELS sanitize)
endfunction()

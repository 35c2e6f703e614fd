add_library(test_denial STATIC denial.c)
target_link_libraries(test_denial PUBLIC test_listener)

foreach(name IN ITEMS releases objects watches sessions arguments debug_block contexts kernel
                      kernel_limits forks forked_releases hardship registers window audience lookups
                      jumps other_forks failures)
  reltap_test(monitor_${name} SOURCES ${name}.c LIBRARIES test_denial LABELS monitor)
endforeach()
set_tests_properties(monitor_jumps PROPERTIES TIMEOUT 400) # it single-steps a million times
reltap_test(monitor_broken_map SOURCES broken_map.c $<TARGET_OBJECTS:reltap>
  LIBRARIES $<TARGET_PROPERTY:reltap,LINK_LIBRARIES> reltap_linked_in LABELS monitor)
target_link_options(test_monitor_broken_map PRIVATE LINKER:--wrap=watch_map_read)
reltap_test(monitor_mappings SOURCES mappings.c LIBRARIES test_denial LABELS monitor sanitize)
reltap_variant(monitor_mappings reloc ENVIRONMENT RELTAP_SOURCES=reloc)
reltap_fixture(embedder embedder.c)
target_link_libraries(fixture_embedder PRIVATE reltap)
reltap_fixture(holed holed.c)
target_link_options(fixture_holed PRIVATE LINKER:-z,max-page-size=0x100000)
add_dependencies(test_monitor_objects fixture_holed)
reltap_test(monitor_interposers SOURCES interposers.c LIBRARIES test_listener adapter_load LABELS monitor)
reltap_test(monitor_restarts SOURCES restarts.c LIBRARIES test_process adapter_load LABELS monitor)
add_dependencies(test_monitor_restarts fixture_embedder)

reltap_test(monitor_ways LIBRARIES test_denial LABELS monitor TIMEOUT 300
  SOURCES ways/main.c ways/judge.c ways/memory_ways.c ways/file_ways.c ways/library_ways.c)
foreach(setting IN ITEMS all reloc unwatched no_code no_userfaultfd nothing_allowed)
  reltap_variant(monitor_ways ${setting} ARGUMENTS ${setting})
endforeach()
reltap_allocator_variants(monitor_ways monitor)

# unmapper(NAME [OPTIONS option...] [UNDER command...]) runs a small program under a checking tool.
function(unmapper name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "OPTIONS;UNDER")
  add_executable(unmapper_${name} unmapper.c)
  target_compile_options(unmapper_${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(unmapper_${name} PRIVATE reltap Threads::Threads ${arg_OPTIONS})
  add_test(NAME monitor_under_${name} COMMAND ${arg_UNDER} $<TARGET_FILE:unmapper_${name}>)
  set_tests_properties(monitor_under_${name} PROPERTIES LABELS monitor TIMEOUT 60)
endfunction()

if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_C_FLAGS MATCHES -fsanitize)
  foreach(sanitizer IN ITEMS address thread)
    check_linker_flag(C -fsanitize=${sanitizer} RELTAP_HAVE_${sanitizer}_sanitizer)
    if(RELTAP_HAVE_${sanitizer}_sanitizer)
      unmapper(${sanitizer}_sanitizer OPTIONS -fsanitize=${sanitizer})
    else()
      reltap_skipped(monitor_under_${sanitizer}_sanitizer monitor "the ${sanitizer} sanitizer is not installed")
    endif()
  endforeach()
  find_program(VALGRIND valgrind)
  if(VALGRIND)
    unmapper(valgrind UNDER ${VALGRIND} --error-exitcode=9 --leak-check=full
                      --errors-for-leak-kinds=definite)
  else()
    reltap_skipped(monitor_under_valgrind monitor "valgrind is not installed")
  endif()
endif()

reltap_sanitize(monitor_objects monitor_watches monitor_sessions monitor_arguments
                monitor_debug_block monitor_window monitor_audience monitor_forks
                monitor_forked_releases monitor_failures monitor_broken_map)

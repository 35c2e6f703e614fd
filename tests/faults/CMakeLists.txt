# An emulator passes on neither seccomp nor most limits.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

reltap_fixture(failing_heap heap.c)
target_compile_options(fixture_failing_heap PRIVATE -fno-builtin)

reltap_test(faults_injected SOURCES injected.c uses.c LIBRARIES fixture_failing_heap test_listener
            LABELS faults TIMEOUT 900)
reltap_test(faults_limits SOURCES limits.c uses.c LIBRARIES test_listener LABELS faults TIMEOUT 600)
foreach(name IN ITEMS injected limits)
  add_dependencies(test_faults_${name} reltap_plugin_stats reltap_plugin_trace reltap_plugin_heap)
endforeach()

if(NOT RELTAP_ATTACH_FOUND OR NOT TARGET patch-audit)
  return()
endif()

add_executable(attach_subject subject/main.c subject/blocking.c subject/${RELTAP_CPU}.S)
target_link_libraries(attach_subject PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(attach_subject PROPERTIES ENABLE_EXPORTS ON)
add_executable(attach_filtered filtered.c)
target_include_directories(attach_filtered PRIVATE ${PROJECT_SOURCE_DIR}/src)
reltap_fixture(attach_library subject/library.c)
reltap_fixture(attach_saboteur saboteur.c)
target_link_libraries(fixture_attach_saboteur PRIVATE ${CMAKE_DL_LIBS})

add_library(attach_rig STATIC rig.c)
target_link_libraries(attach_rig PUBLIC test_support)
add_dependencies(attach_rig patch-audit attach_filtered attach_subject fixture_attach_library
                 fixture_attach_saboteur reltap_plugin_heap reltap_plugin_stats reltap_plugin_trace)

foreach(name IN ITEMS commands harmless interrupted programs refusals seccomp)
  reltap_test(attach_${name} SOURCES ${name}.c LIBRARIES attach_rig TIMEOUT 600)
  # qemu-user has no ptrace. docs/testing.md says how to run these in a VM.
  set_tests_properties(attach_${name} PROPERTIES DISABLED ${CMAKE_CROSSCOMPILING})
endforeach()

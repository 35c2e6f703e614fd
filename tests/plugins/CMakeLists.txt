# One source gives every kind of plugin: a definition or a linker flag makes the difference.
function(probe_variant name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DEFINE;LINK")
  reltap_fixture(probe${name} fixtures/probe.c)
  target_compile_definitions(fixture_probe${name} PRIVATE ${arg_DEFINE})
  target_link_options(fixture_probe${name} PRIVATE ${arg_LINK})
endfunction()

probe_variant("")
probe_variant(_major DEFINE NEXT_MAJOR=1)
probe_variant(_minor DEFINE NEXT_MINOR=1)
probe_variant(_short DEFINE SHORT)
probe_variant(_destructor DEFINE DESTRUCTOR)
probe_variant(_sysv LINK LINKER:--hash-style=sysv)
include(CheckLinkerFlag)
check_linker_flag(C LINKER:-z,pack-relative-relocs,--fatal-warnings RELTAP_LINKER_PACKS_RELOCS)
probe_variant(_packed LINK $<$<BOOL:${RELTAP_LINKER_PACKS_RELOCS}>:LINKER:-z,pack-relative-relocs>)

foreach(name one two)
  reltap_fixture(caller_${name} fixtures/caller.c)
  target_compile_definitions(fixture_caller_${name} PRIVATE CALLER=caller_${name})
endforeach()
add_executable(plugin_workload fixtures/workload.c)
target_link_libraries(plugin_workload PRIVATE fixture_caller_one fixture_caller_two Threads::Threads m)
target_compile_options(plugin_workload PRIVATE -fno-builtin)

reltap_test(plugins_loader SOURCES loader.c LIBRARIES reltap LABELS sanitize)
reltap_test(plugins_files SOURCES files.c LIBRARIES reltap LABELS sanitize)
reltap_test(plugins_rounds SOURCES rounds.c)
reltap_test(plugins_writer SOURCES writer.c ${PROJECT_SOURCE_DIR}/plugins/trace/writer.c
            ${PROJECT_SOURCE_DIR}/plugins/trace/queue.c LIBRARIES reltap_base LABELS sanitize)
target_include_directories(test_plugins_writer PRIVATE ${PROJECT_SOURCE_DIR}/plugins)
target_link_options(test_plugins_writer PRIVATE LINKER:--wrap=queue_take)

# The rest read JSON and need patch-audit, which is left out without jansson.
reltap_optional(PLUGIN_TESTS "the tests of patch-audit run and its plugins" jansson libelf)
if(PLUGIN_TESTS_FOUND)
  foreach(name command examples stats trace)
    reltap_test(plugins_${name} SOURCES ${name}.c reports.c LIBRARIES PkgConfig::PLUGIN_TESTS)
    target_compile_definitions(test_plugins_${name} PRIVATE
      CMAKE="${CMAKE_COMMAND}" CC="${CMAKE_C_COMPILER}")
  endforeach()
endif()

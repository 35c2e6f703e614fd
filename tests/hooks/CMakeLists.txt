reltap_fixture(callees callees.c)
reltap_fixture(interposer interposer.c)
reltap_fixture(names names.S)
set_target_properties(fixture_names PROPERTIES LINKER_LANGUAGE C)
reltap_fixture(guarded guarded.c)
reltap_fixture(like_gotcha like_gotcha.c slot_writer.c)
reltap_fixture(relay relay.c)
target_link_libraries(fixture_relay PRIVATE fixture_callees)

foreach(name IN ITEMS typed signatures unwinding chains aliases fixed_address exact displaced)
  reltap_test(hooks_${name} SOURCES ${name}.c LIBRARIES test_listener fixture_callees LABELS hooks)
  add_dependencies(test_hooks_${name} fixture_interposer fixture_names fixture_guarded
    fixture_like_gotcha fixture_relay)
endforeach()
target_sources(test_hooks_displaced PRIVATE slot_writer.c)
target_sources(test_hooks_chains PRIVATE ../monitor/denial.c)

set_target_properties(test_hooks_fixed_address PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(test_hooks_fixed_address PRIVATE -fno-pie)
target_link_options(test_hooks_fixed_address PRIVATE -no-pie)

reltap_sanitize(hooks_typed hooks_signatures hooks_unwinding hooks_exact)

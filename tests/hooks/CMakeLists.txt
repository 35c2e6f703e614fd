reltap_fixture(callees callees.c)
reltap_fixture(hooker hooker.c)

foreach(name IN ITEMS typed signatures unwinding)
  reltap_test(hooks_${name} SOURCES ${name}.c LIBRARIES test_listener fixture_callees LABELS hooks)
endforeach()
add_dependencies(test_hooks_typed fixture_hooker)

reltap_sanitize(hooks_typed hooks_signatures hooks_unwinding)

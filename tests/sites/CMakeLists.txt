add_executable(probed probed.c)
target_link_libraries(probed PRIVATE reltap ${CMAKE_DL_LIBS})
reltap_test(sites_breakpoints SOURCES breakpoints.c LIBRARIES test_process LABELS monitor)
add_dependencies(test_sites_breakpoints probed)

# Only where a jump is longer than the instruction can its place matter.
if(RELTAP_CPU STREQUAL x86_64)
  reltap_fixture(placed x86_64/placed.S)
  reltap_fixture(cramped x86_64/cramped.S)
  set_target_properties(fixture_placed fixture_cramped PROPERTIES LINKER_LANGUAGE C)
  reltap_test(sites_places SOURCES x86_64/places.c LIBRARIES test_listener LABELS monitor)
  add_dependencies(test_sites_places fixture_placed fixture_cramped)
endif()

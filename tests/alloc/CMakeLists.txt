foreach(name IN ITEMS private_heap headed_new namesake)
  reltap_fixture(${name} ${name}.c)
  target_compile_options(fixture_${name} PRIVATE -fno-builtin -fsemantic-interposition)
endforeach()

foreach(name IN ITEMS events alignment extras)
  reltap_test(alloc_${name} SOURCES ${name}.c LIBRARIES test_listener LABELS alloc)
  add_dependencies(test_alloc_${name} fixture_private_heap fixture_namesake)
  reltap_allocator_variants(alloc_${name} alloc)
endforeach()
reltap_variant(alloc_events reloc ENVIRONMENT RELTAP_SOURCES=reloc)

reltap_test(alloc_linked_in SOURCES linked_in.c headed_new.c LIBRARIES test_listener LABELS alloc)
set_target_properties(test_alloc_linked_in PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(test_alloc_linked_in fixture_headed_new)

reltap_test(alloc_sampling SOURCES sampling.c LIBRARIES reltap LABELS alloc)
target_compile_options(test_alloc_sampling PRIVATE -fno-builtin)

reltap_fixture(private_heap private_heap.c)
target_compile_options(fixture_private_heap PRIVATE -fno-builtin -fsemantic-interposition)

foreach(name IN ITEMS events alignment)
  reltap_test(alloc_${name} SOURCES ${name}.c LIBRARIES test_listener LABELS alloc)
  add_dependencies(test_alloc_${name} fixture_private_heap)
  reltap_allocator_variants(alloc_${name} alloc)
endforeach()
reltap_variant(alloc_events reloc ENVIRONMENT RELTAP_SOURCES=reloc)

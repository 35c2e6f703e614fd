reltap_test(stress SOURCES stress.c model.c LIBRARIES test_listener LABELS stress)
foreach(sources IN ITEMS all reloc)
  reltap_variant(stress ${sources} ENVIRONMENT RELTAP_SOURCES=${sources})
endforeach()

reltap_sanitize(stress stress_all stress_reloc)

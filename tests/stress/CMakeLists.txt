reltap_test(stress SOURCES stress.c model.c pins.c races.c LIBRARIES test_listener LABELS stress)
add_dependencies(test_stress reltap_plugin_stats)
foreach(sources IN ITEMS all reloc)
  reltap_variant(stress ${sources} ENVIRONMENT RELTAP_SOURCES=${sources})
endforeach()

reltap_sanitize(stress stress_all stress_reloc)

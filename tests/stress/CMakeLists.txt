reltap_test(stress SOURCES stress.c model.c LIBRARIES test_listener LABELS stress)
foreach(sources IN ITEMS all reloc)
  reltap_variant(stress ${sources} ENVIRONMENT RELTAP_SOURCES=${sources})
endforeach()

# ThreadSanitizer cannot see the stubs through which links are handed from thread to thread.
if(NOT CMAKE_C_FLAGS MATCHES -fsanitize=thread)
  reltap_sanitize(stress stress_all stress_reloc)
endif()

reltap_test(arch_landing_pads SOURCES landing_pads.c LIBRARIES test_listener LABELS patcher)
target_include_directories(test_arch_landing_pads PRIVATE
  ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/patcher/arch/${RELTAP_CPU})
target_compile_definitions(test_arch_landing_pads PRIVATE NM="${CMAKE_NM}")

if(RELTAP_CPU STREQUAL aarch64)
  # The C library's start files may lack the BTI mark, and would take it away.
  reltap_fixture(bti_guarded aarch64/guarded.S)
  target_include_directories(fixture_bti_guarded PRIVATE ${PROJECT_SOURCE_DIR}/src/patcher/arch/aarch64)
  target_link_options(fixture_bti_guarded PRIVATE -nostartfiles)
  set_target_properties(fixture_bti_guarded PROPERTIES LINKER_LANGUAGE C)
  reltap_test(arch_aarch64 SOURCES aarch64/aarch64.c LIBRARIES test_listener fixture_bti_guarded
              LABELS patcher)
endif()

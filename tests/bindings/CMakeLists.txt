find_program(PYTHON3 python3)
if(NOT PYTHON3 OR NOT CMAKE_CXX_COMPILER OR CMAKE_CROSSCOMPILING OR NOT TARGET reltap::uring)
  message(STATUS "reltap: leaving out the bindings' tests: "
                 "needs python3 and a native C++ compiler, and liburing")
  return()
endif()

add_test(NAME bindings_layouts COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/layouts.py
         ${PROJECT_SOURCE_DIR} ${CMAKE_C_COMPILER})

reltap_fixture(ring ring.c)
target_link_libraries(fixture_ring PRIVATE PkgConfig::RELTAP_URING)

reltap_test(bindings_cxx SOURCES cxx.cc LIBRARIES reltap::uring fixture_ring fixture_callees
            LABELS sanitize)
set_target_properties(test_bindings_cxx PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_options(test_bindings_cxx PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-shadow>) # old_libc.h

reltap_optional(BINDING_TESTS "the tests of the crate and the wheel" jansson libelf)
if(BINDING_TESTS_FOUND)
  reltap_test(bindings_packages SOURCES packages.c ../plugins/reports.c
              LIBRARIES PkgConfig::BINDING_TESTS LABELS packaging TIMEOUT 600)
  target_compile_definitions(test_bindings_packages PRIVATE
    CMAKE="${CMAKE_COMMAND}" VERSION="${PROJECT_VERSION}")
endif()

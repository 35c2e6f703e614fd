reltap_optional(TEST_FABRIC "the libfabric plugin's tests" libfabric>=1.14)
if(NOT TEST_FABRIC_FOUND)
  return()
endif()

add_library(test_fabric_headers INTERFACE)
target_include_directories(test_fabric_headers SYSTEM INTERFACE ${TEST_FABRIC_INCLUDE_DIRS})

reltap_fixture(fabric_standin standin.c)
reltap_fixture(fabric_before_fi_open standin.c)
target_compile_definitions(fixture_fabric_before_fi_open PRIVATE WITHOUT_FI_OPEN)
foreach(fixture fixture_fabric_standin fixture_fabric_before_fi_open)
  target_link_libraries(${fixture} PRIVATE test_fabric_headers)
  set_target_properties(${fixture} PROPERTIES NO_SONAME ON)
  target_link_options(${fixture} PRIVATE LINKER:-soname,libfabric.so.1)
endforeach()

foreach(subject IN ITEMS monitor closing)
  reltap_test(libfabric_${subject} SOURCES test_${subject}.c driving.c
              LIBRARIES test_loading test_fabric_headers LABELS sanitize)
  set_target_properties(test_libfabric_${subject} PROPERTIES ENABLE_EXPORTS ON)
  add_dependencies(test_libfabric_${subject} reltap_plugin_libfabric reltap_plugin_trace
                   fixture_fabric_standin fixture_fabric_before_fi_open)
endforeach()

add_library(test_fabric_api STATIC api.c)
target_link_libraries(test_fabric_api PUBLIC test_support test_fabric_headers)

# Programs that know nothing of reltap.
add_executable(fabric_linked unmodified.c)
target_compile_definitions(fabric_linked PRIVATE LINKED)
target_link_libraries(fabric_linked PRIVATE test_fabric_api PkgConfig::TEST_FABRIC)
add_executable(fabric_loaded_later unmodified.c)
target_link_libraries(fabric_loaded_later PRIVATE test_fabric_api)

reltap_test(libfabric_import SOURCES test_import.c LIBRARIES test_loading test_fabric_api)
add_dependencies(test_libfabric_import reltap_plugin_libfabric fabric_linked fabric_loaded_later)

add_library(test_verbs OBJECT verbs/link.c verbs/transfers.c)
target_link_libraries(test_verbs PUBLIC test_buffers test_fabric_api PkgConfig::TEST_FABRIC)
add_executable(verbs_embedded verbs/embedded.c)
target_link_libraries(verbs_embedded PRIVATE test_verbs test_loading)
add_executable(verbs_unmodified verbs/unmodified.c)
target_link_libraries(verbs_unmodified PRIVATE test_verbs)

add_test(NAME libfabric_verbs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/verbs/run ${PROJECT_BINARY_DIR})
set_tests_properties(libfabric_verbs PROPERTIES LABELS rdma SKIP_RETURN_CODE 77 TIMEOUT 900)

reltap_test(libfabric_unprepared_vm SOURCES test_vm.c)

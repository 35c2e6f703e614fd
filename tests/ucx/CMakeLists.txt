reltap_optional(TEST_UCS "the ucx plugin's tests" ucx-ucs)
if(NOT TEST_UCS_FOUND)
  return()
endif()

add_library(test_rcache OBJECT rcache.c)
target_link_libraries(test_rcache PUBLIC test_buffers PkgConfig::TEST_UCS)

add_executable(ucx_unmodified unmodified.c)
target_link_libraries(ucx_unmodified PRIVATE test_rcache)
add_executable(told_ucx ../telling/user.c)
target_link_libraries(told_ucx PRIVATE test_rcache)
# Under tcmalloc, UCX's own hooks fail their test in a program that names libucm.
target_link_options(told_ucx PRIVATE LINKER:--as-needed)

reltap_test(ucx SOURCES test_ucx.c LIBRARIES test_rcache test_loading)
add_dependencies(test_ucx reltap_plugin_ucx ucx_unmodified)
set_tests_properties(ucx PROPERTIES
  ENVIRONMENT "UCX_MEM_MMAP_HOOK_MODE=none;UCX_MEM_MALLOC_HOOKS=no;UCX_HANDLE_ERRORS=none")

add_library(transport_harness STATIC harness.c holdings.c)
target_include_directories(transport_harness PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(transport_harness PUBLIC test_support reltap::transport)

# The suite's argument names a configuration in harness.c.
reltap_test(transport SOURCES suite.c suite_calls.c suite_messages.c suite_peers.c
            LIBRARIES transport_harness LABELS sanitize)
add_test(NAME transport_ring COMMAND test_transport ring)
set_tests_properties(transport_ring PROPERTIES LABELS sanitize TIMEOUT 120)
reltap_test(transport_shm SOURCES shm.c LIBRARIES transport_harness)
reltap_test(transport_shm_corrupt SOURCES shm_corrupt.c LIBRARIES transport_harness LABELS sanitize)
reltap_test(transport_shm_kills SOURCES shm_kills.c LIBRARIES transport_harness)
reltap_test(transport_shm_limits SOURCES shm_limits.c LIBRARIES transport_harness TIMEOUT 300)
reltap_test(transport_shm_timings SOURCES shm_timings.c ../../src/transports/shm/timings.c
            LIBRARIES transport_harness)
reltap_test(transport_xpmem SOURCES xpmem.c LIBRARIES transport_harness)

reltap_test(transport_library SOURCES library.c holdings.c TIMEOUT 300)
target_compile_definitions(test_transport_library PRIVATE
  LIBRARY="$<TARGET_FILE:reltap_transport>" HAVE_OFI=$<BOOL:${RELTAP_OFI_FOUND}>)
add_dependencies(test_transport_library reltap_transport)

if(NOT CMAKE_CROSSCOMPILING)
  reltap_test(transport_pingpong SOURCES pingpong.c)
  target_compile_definitions(test_transport_pingpong PRIVATE HAVE_OFI=$<BOOL:${RELTAP_OFI_FOUND}>)
endif()

if(RELTAP_OFI_FOUND)
  add_test(NAME transport_tcp COMMAND test_transport tcp)
  set_tests_properties(transport_tcp PROPERTIES TIMEOUT 240)
  reltap_test(transport_ofi SOURCES ofi.c LIBRARIES transport_harness PkgConfig::RELTAP_OFI)
  reltap_test(transport_ofi_providers SOURCES ofi_providers.c LIBRARIES transport_harness)
  # By default each endpoint spends most of its short life here filling 100 MB of buffers.
  set(small_queues FI_OFI_RXM_MSG_RX_SIZE=128 FI_OFI_RXM_RX_SIZE=128 FI_OFI_RXM_TX_SIZE=256)
  set_tests_properties(transport_tcp transport_ofi transport_ofi_providers transport_library PROPERTIES
    ENVIRONMENT "${small_queues}")
  if(NOT CMAKE_CROSSCOMPILING)
    # With ipc_lock, no limit could make a registration fail.
    add_test(NAME transport_verbs COMMAND ${PROJECT_SOURCE_DIR}/scripts/vm
      setpriv --bounding-set -ipc_lock
      env ${small_queues} $<TARGET_FILE:test_transport> verbs)
    set_tests_properties(transport_verbs PROPERTIES LABELS rdma SKIP_RETURN_CODE 77 TIMEOUT 660)
  endif()
endif()

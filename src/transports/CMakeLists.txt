# libreltap-transport, which sees libreltap only through abi/.
add_library(reltap_transport SHARED
  address.c endpoint.c fork.c peer.c
  shm/handover.c shm/link.c shm/remote.c shm/segment.c shm/shm.c shm/stream.c shm/timings.c
  shm/xpmem.c)
add_library(reltap::transport ALIAS reltap_transport)
target_include_directories(reltap_transport PRIVATE ..)
target_link_libraries(reltap_transport PUBLIC reltap PRIVATE reltap_base ${CMAKE_DL_LIBS})
target_link_options(reltap_transport PRIVATE
  LINKER:-z,now,-z,relro
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libreltap-transport.map)
set_target_properties(reltap_transport PROPERTIES
  OUTPUT_NAME reltap-transport EXPORT_NAME transport VERSION ${PROJECT_VERSION} SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libreltap-transport.map)

if(TARGET reltap::ofi)
  target_sources(reltap_transport PRIVATE ofi/fabric.c ofi/memory.c ofi/ofi.c ofi/siblings.c
                 ofi/stream.c ofi/wire.c)
  target_link_libraries(reltap_transport PRIVATE reltap::ofi PkgConfig::RELTAP_OFI)
endif()
target_compile_definitions(reltap_transport PRIVATE HAVE_OFI=$<TARGET_EXISTS:reltap::ofi>)

# libreltap-uring. It is a library of its own so that libreltap does not need liburing.
reltap_optional(RELTAP_URING "the io_uring registrar" liburing>=2.2)
if(NOT RELTAP_URING_FOUND)
  return()
endif()

add_library(reltap_uring SHARED uring.c)
add_library(reltap::uring ALIAS reltap_uring)
target_link_libraries(reltap_uring PUBLIC reltap PRIVATE PkgConfig::RELTAP_URING reltap_base)
target_link_options(reltap_uring PRIVATE
  LINKER:-z,now,-z,relro LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libreltap-uring.map)
set_target_properties(reltap_uring PROPERTIES
  OUTPUT_NAME reltap-uring VERSION ${PROJECT_VERSION} SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libreltap-uring.map)

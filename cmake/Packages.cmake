# Debian packages, one for each install component: cpack --config build/CPackConfig.cmake
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The reltap authors" CACHE STRING "The packages' Maintainer field")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# reltap_package(COMPONENT NAME SECTION DESCRIPTION [PACKAGE...]): it depends on this release of
# each PACKAGE, as well as on the libraries that it links.
macro(reltap_package component name section description)
  string(TOUPPER ${component} key)
  set(depends ${ARGN})
  list(TRANSFORM depends APPEND " (= ${PROJECT_VERSION})")
  list(JOIN depends ", " CPACK_DEBIAN_${key}_PACKAGE_DEPENDS)
  set(CPACK_DEBIAN_${key}_PACKAGE_NAME ${name})
  set(CPACK_DEBIAN_${key}_PACKAGE_SECTION ${section})
  set(CPACK_DEBIAN_${key}_DESCRIPTION "${description}")
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/${name} RENAME copyright
          COMPONENT ${component} EXCLUDE_FROM_ALL)
endmacro()

set(libraries libreltap1)
reltap_package(runtime libreltap1 libs "The library and its plugins.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS ${RELTAP_FFI_PACKAGE}) # signature hooks load it
set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS libunwind8) # loaded for call stacks
if(TARGET reltap::uring)
  reltap_package(uring libreltap-uring1 libs "The cache's registrar for io_uring." libreltap1)
  list(APPEND libraries libreltap-uring1)
endif()
if(TARGET reltap::verbs)
  reltap_package(verbs libreltap-verbs1 libs "The cache's registrar for RDMA verbs." libreltap1)
  list(APPEND libraries libreltap-verbs1)
endif()
if(TARGET reltap::ofi)
  reltap_package(ofi libreltap-ofi1 libs "The cache's registrar for libfabric." libreltap1)
  list(APPEND libraries libreltap-ofi1)
  set(transport_needs libreltap-ofi1)
endif()
if(TARGET reltap::transport)
  reltap_package(transport libreltap-transport1 libs "The transports." libreltap1
                 ${transport_needs})
  list(APPEND libraries libreltap-transport1)
endif()
reltap_package(development libreltap-dev libdevel "Headers and API manual." ${libraries})
reltap_package(tools reltap-tools devel "The patch-audit program." libreltap1)

include(CPack)

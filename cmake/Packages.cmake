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

reltap_package(runtime libreltap1 libs "The library and its plugins.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS ${RELTAP_FFI_PACKAGE}) # signature hooks load it
reltap_package(development libreltap-dev libdevel "Headers and API manual." libreltap1)

# reltap_part_packages(NAME DESCRIPTION HEADERS [PART...]): libreltap-NAME, which uses each PART,
# and its development files, which need Debian's package HEADERS.
macro(reltap_part_packages name description headers)
  if(TARGET reltap::${name})
    set(used ${ARGN})
    list(TRANSFORM used PREPEND libreltap-)
    list(TRANSFORM used APPEND 1 OUTPUT_VARIABLE libraries)
    list(TRANSFORM used APPEND -dev)
    reltap_package(${name} libreltap-${name}1 libs "${description}" libreltap1 ${libraries})
    reltap_package(${name}_development libreltap-${name}-dev libdevel
      "What is needed to link libreltap-${name}." libreltap-dev libreltap-${name}1 ${used})
    set(field CPACK_DEBIAN_${key}_PACKAGE)
    string(JOIN ", " ${field}_DEPENDS "${${field}_DEPENDS}" ${headers})
    set(${field}_BREAKS "libreltap-dev (<< 1.2)")
    set(${field}_REPLACES "libreltap-dev (<< 1.2)")
  endif()
endmacro()

if(TARGET reltap::ofi)
  set(transport_uses ofi)
endif()
reltap_part_packages(uring "The cache's registrar for io_uring." liburing-dev)
reltap_part_packages(verbs "The cache's registrar for RDMA verbs." libibverbs-dev)
reltap_part_packages(ofi "The cache's registrar for libfabric." libfabric-dev)
reltap_part_packages(transport "The transports." "" ${transport_uses})
reltap_package(tools reltap-tools devel "The patch-audit program." libreltap1)

include(CPack)

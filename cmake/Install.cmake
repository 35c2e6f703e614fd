# What is installed, and where. Every path inside the tree is relative, so the tree can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/reltap)
set(generated ${PROJECT_BINARY_DIR}/install)

# Installs FOR_SYSTEM, if any, where the prefix is /usr, and otherwise FOR_PRIVATE. The prefix is
# known only then, because of `cmake --install --prefix`. CPack puts its own folder before it.
function(reltap_install_by_prefix for_system for_private destination name component)
  if(NOT IS_ABSOLUTE ${destination})
    set(destination "\${CMAKE_INSTALL_PREFIX}/${destination}")
  endif()
  install(CODE "
    set(reltap_file [[${for_private}]])
    if(CMAKE_INSTALL_PREFIX MATCHES \"(^|/_CPack_Packages/.*)/usr$\")
      set(reltap_file [[${for_system}]])
    endif()
    if(reltap_file)
      file(INSTALL DESTINATION \"${destination}\" TYPE FILE RENAME ${name} FILES \"\${reltap_file}\")
    endif()" COMPONENT ${component})
endfunction()

# Writes NAME.pc, with the variable libs_private as what a static link adds. In a private prefix it
# gives a program the library's folder as its run path, so that the program runs as it was built.
function(reltap_pkg_config name component requires libs description)
  file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
  file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  file(RELATIVE_PATH prefix_to_lib ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
  configure_file(cmake/templates/library.pc.in ${generated}/system/${name}.pc @ONLY)
  string(REPLACE " -lreltap" " -Wl,-rpath,\${libdir} -lreltap" libs "${libs}")
  configure_file(cmake/templates/library.pc.in ${generated}/${name}.pc @ONLY)
  reltap_install_by_prefix(${generated}/system/${name}.pc ${generated}/${name}.pc
                           ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${name}.pc ${component})
endfunction()

# Installs those of the targets that this build has; ARGN goes on to install(TARGETS).
function(reltap_install targets rpath)
  foreach(target IN LISTS targets)
    if(TARGET ${target})
      set_target_properties(${target} PROPERTIES INSTALL_RPATH "${rpath}")
      install(TARGETS ${target} ${ARGN})
      add_dependencies(reltap_product ${target})
    endif()
  endforeach()
endfunction()

# Installs reltap::NAME, a library that others link. Each has its own components and its own file of
# targets, so that a packager can ship one without the rest.
function(reltap_install_library name component development requires description)
  if(NOT TARGET reltap::${name})
    return()
  endif()
  get_target_property(target reltap::${name} ALIASED_TARGET)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  string(REPLACE "_" "-" file ${target})
  reltap_install(${target} $ORIGIN EXPORT ${file}
                 LIBRARY COMPONENT ${component} NAMELINK_COMPONENT ${development})
  install(EXPORT ${file} NAMESPACE reltap:: FILE ${file}-targets.cmake
          DESTINATION ${package_dir} COMPONENT ${development})
  reltap_pkg_config(${file} ${development} "${requires}" "-L\${libdir} -l${file}" "${description}")
endfunction()

function(reltap_install_manual)
  if(NOT RELTAP_WITH_MANUAL)
    return()
  endif()
  find_program(RELTAP_SCDOC scdoc)
  if(NOT RELTAP_SCDOC)
    reltap_leave_out(MANUAL "the man pages" scdoc)
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS docs/man/*.scd)
  set(pages)
  set(sections)
  foreach(source IN LISTS sources)
    get_filename_component(page ${source} NAME_WLE)
    string(REGEX MATCH "[0-9]$" section ${page})
    set(output ${PROJECT_BINARY_DIR}/man/man${section}/${page})
    add_custom_command(OUTPUT ${output} DEPENDS ${source} cmake/ManPage.cmake VERBATIM
      COMMAND ${CMAKE_COMMAND} -DSCDOC=${RELTAP_SCDOC} -DSOURCE=${source} -DPAGE=${output}
              -P ${PROJECT_SOURCE_DIR}/cmake/ManPage.cmake)
    list(APPEND pages ${output})
    list(APPEND sections ${section})
  endforeach()
  add_custom_target(reltap_manual ALL DEPENDS ${pages})
  list(REMOVE_DUPLICATES sections)
  foreach(section IN LISTS sections)
    set(component tools)
    if(section EQUAL 3)
      set(component development)
    endif()
    install(DIRECTORY ${PROJECT_BINARY_DIR}/man/man${section} TYPE MAN COMPONENT ${component})
  endforeach()
endfunction()

# The programs and libraries that are installed, and no test, example or benchmark.
add_custom_target(reltap_product)
get_property(product_plugins GLOBAL PROPERTY RELTAP_PLUGINS)

set(libs_private "-ldl -pthread")
reltap_install_library(reltap runtime development "" "${PROJECT_DESCRIPTION}")
reltap_install(reltap_static "" EXPORT reltap ARCHIVE COMPONENT development)
reltap_pkg_config(reltap-static development "" "\${libdir}/libreltap.a ${libs_private}"
                  "A copy of libreltap to link into a runtime")
unset(libs_private)
reltap_install_library(uring uring uring_development "reltap liburing"
                       "io_uring registrar for reltap's cache")
reltap_install_library(verbs verbs verbs_development "reltap libibverbs"
                       "RDMA verbs registrar for reltap's cache")
reltap_install_library(ofi ofi ofi_development "reltap libfabric"
                       "libfabric registrar for reltap's cache")
reltap_install_library(transport transport transport_development reltap
                       "Messaging over shared memory and libfabric")
reltap_install(reltap_shim "" LIBRARY COMPONENT runtime NAMELINK_SKIP)
reltap_install("reltap_preload;reltap_startup;reltap_attach" $ORIGIN LIBRARY COMPONENT runtime)
reltap_install("${product_plugins}" ""
               LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/reltap COMPONENT runtime)
reltap_install(mca_memory_reltap ""
               LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/reltap/openmpi COMPONENT runtime)
reltap_install(patch-audit $ORIGIN/${RELTAP_BIN_TO_LIB} RUNTIME COMPONENT tools)
if(TARGET patch-audit)
  install(FILES src/audit/patch-audit.bash RENAME patch-audit
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT tools)
endif()

set_target_properties(reltap_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS reltap_headers EXPORT reltap)
install(DIRECTORY abi/reltap TYPE INCLUDE COMPONENT development)
reltap_pkg_config(reltap-plugin development "" "" "Headers for reltap plugins, which link nothing")

configure_package_config_file(cmake/templates/reltap-config.cmake.in
  ${generated}/reltap-config.cmake INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(${generated}/reltap-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/reltap-config.cmake ${generated}/reltap-config-version.cmake
        DESTINATION ${package_dir} COMPONENT development)

reltap_install_by_prefix("" ${PROJECT_SOURCE_DIR}/packaging/lmod/reltap.lua share/modulefiles/reltap
                         ${PROJECT_VERSION}.lua tools)
reltap_install_manual()

# The README, with everything that it and the manual link to.
set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/reltap)
file(GLOB top_pages CONFIGURE_DEPENDS *.md)
install(FILES LICENSE ${top_pages} DESTINATION ${doc_dir} COMPONENT tools)
install(DIRECTORY bindings docs examples DESTINATION ${doc_dir} COMPONENT tools
        REGEX "/(docs/man|__pycache__|target)$" EXCLUDE PATTERN build EXCLUDE)

target_sources(reltap PRIVATE
  cache.c drain_thread.c events.c get.c index.c lru.c miss.c regions.c)

# registrar(NAME PART MODULE) builds the folder NAME as libreltap-NAME, if pkg-config has MODULE.
# Each is a library of its own, so that libreltap needs no device's library.
function(registrar name part module)
  string(TOUPPER ${name} key)
  set(package RELTAP_${key})
  reltap_part(${key} ${package} "${part}" ${module})
  if(NOT ${package}_FOUND)
    return()
  endif()
  set(map ${CMAKE_CURRENT_SOURCE_DIR}/${name}/libreltap-${name}.map)
  add_library(reltap_${name} SHARED ${name}/${name}.c)
  add_library(reltap::${name} ALIAS reltap_${name})
  target_link_libraries(reltap_${name} PUBLIC reltap PRIVATE PkgConfig::${package} reltap_base
                        ${CMAKE_DL_LIBS})
  target_link_options(reltap_${name} PRIVATE LINKER:-z,now,-z,relro LINKER:--version-script=${map})
  set_target_properties(reltap_${name} PROPERTIES
    OUTPUT_NAME reltap-${name} VERSION ${PROJECT_VERSION} SOVERSION 1 LINK_DEPENDS ${map})
endfunction()

registrar(uring "the io_uring registrar" liburing>=2.2)
registrar(verbs "the verbs registrar" libibverbs)
registrar(ofi "the libfabric registrar and the ofi transport" libfabric>=1.9)

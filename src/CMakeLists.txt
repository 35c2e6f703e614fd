# libreltap. Each of its folders adds its own sources.
pkg_check_modules(RELTAP_FFI REQUIRED IMPORTED_TARGET GLOBAL libffi)

add_library(reltap SHARED)
add_library(reltap::reltap ALIAS reltap)
target_include_directories(reltap PRIVATE .)
target_compile_definitions(reltap PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")
target_link_libraries(reltap PUBLIC reltap::headers
                      PRIVATE PkgConfig::RELTAP_FFI Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: other code keeps pointers to our stubs. now: the lazy resolver must not run inside a
# release. Bsymbolic-functions: a second copy of the library must not call into the first.
target_link_options(reltap PRIVATE
  LINKER:-z,nodelete,-z,now,-z,relro,-Bsymbolic-functions
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libreltap.map)
set_target_properties(reltap PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libreltap.map)

reltap_subdirectories()
include(${PROJECT_SOURCE_DIR}/cmake/Static.cmake)

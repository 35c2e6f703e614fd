# libreltap. Each of its folders adds its own sources.
add_library(reltap SHARED)
add_library(reltap::reltap ALIAS reltap)
target_include_directories(reltap PRIVATE .)
target_compile_definitions(reltap PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")
target_link_libraries(reltap PUBLIC reltap::headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: other code keeps pointers to our stubs. now: the lazy resolver must not run inside a
# release. Bsymbolic-functions: a second copy of the library must not call into the first.
target_link_options(reltap PRIVATE
  LINKER:-z,nodelete,-z,now,-z,relro,-Bsymbolic-functions
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libreltap.map)
set_target_properties(reltap PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libreltap.map)

# libffi is not linked: the first signature hook loads the version whose header this is.
pkg_check_modules(RELTAP_FFI REQUIRED libffi)
get_filename_component(ffi_file "${RELTAP_FFI_LINK_LIBRARIES}" REALPATH)
if(NOT ffi_file MATCHES "/(libffi\\.so\\.[0-9]+)[.0-9]*$")
  message(FATAL_ERROR "reltap needs libffi as a shared library, and found ${ffi_file}")
endif()
target_compile_definitions(reltap PRIVATE LIBFFI_SONAME="${CMAKE_MATCH_1}")
target_include_directories(reltap SYSTEM PRIVATE ${RELTAP_FFI_INCLUDE_DIRS})
string(REPLACE ".so." "" ffi_package ${CMAKE_MATCH_1})
set(RELTAP_FFI_PACKAGE ${ffi_package} PARENT_SCOPE)

reltap_subdirectories()
include(${PROJECT_SOURCE_DIR}/cmake/Static.cmake)

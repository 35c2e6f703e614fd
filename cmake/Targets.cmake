# How every target of the project is compiled, and where it is put.
include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

if(RELTAP_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
  endif()
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# How an installed program finds the installed libraries.
file(RELATIVE_PATH RELTAP_BIN_TO_LIB ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

add_compile_definitions(_GNU_SOURCE RELTAP_BIN_TO_LIB="${RELTAP_BIN_TO_LIB}")
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wformat=2;-Wundef;-Wvla;-Wno-unused-parameter>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes;-Wwrite-strings>"
  "$<$<BOOL:${RELTAP_WERROR}>:-Werror>")
# The ABI's structs grow at their end, and a field that is left out means the default.
add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Wno-missing-field-initializers>)
# gcc warns of every fence under ThreadSanitizer. Ours order reads that it is told to ignore.
add_compile_options($<$<COMPILE_LANG_AND_ID:C,GNU>:-Wno-tsan>)
if(RELTAP_TESTS)
  # Valgrind before 3.20 cannot read clang's DWARF 5.
  add_compile_options($<$<COMPILE_LANG_AND_ID:C,Clang>:-fdebug-default-version=4>)
endif()

# The public headers alone, which is all that a plugin needs.
add_library(reltap_headers INTERFACE)
add_library(reltap::headers ALIAS reltap_headers)
target_include_directories(reltap_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/abi> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# reltap_plugin(NAME SOURCE...) builds lib/reltap/NAME.so as the target reltap_plugin_NAME.
function(reltap_plugin name)
  add_library(reltap_plugin_${name} MODULE ${ARGN})
  target_link_libraries(reltap_plugin_${name} PRIVATE reltap::headers)
  target_link_options(reltap_plugin_${name} PRIVATE LINKER:-z,now,-z,relro)
  set_target_properties(reltap_plugin_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/reltap)
  set_property(GLOBAL APPEND PROPERTY RELTAP_PLUGINS reltap_plugin_${name})
endfunction()

# Adds each folder below this one that has a CMakeLists.txt.
function(reltap_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

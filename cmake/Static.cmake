# libreltap.a, for a runtime that carries its own copy: the shared library's code as one object,
# in which every name but the public ones is local.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/static)

set(archives)
set(parts)
get_target_property(libraries reltap LINK_LIBRARIES)
foreach(library IN LISTS libraries)
  if(library MATCHES "^reltap_")
    list(APPEND archives $<TARGET_FILE:${library}>)
    list(APPEND parts ${library})
  endif()
endforeach()
# No PLT: the object that it goes into may bind lazily, and the resolver must not run inside a
# release. No LTO or common symbols: objcopy could not make those local.
foreach(part IN ITEMS reltap ${parts})
  target_compile_options(${part} PRIVATE "$<$<COMPILE_LANGUAGE:C>:-fno-plt;-fno-lto;-fno-common>")
endforeach()

# The public functions are hidden, so that two runtimes never call into each other's copy.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS libreltap.map)
file(READ libreltap.map names)
string(REGEX MATCHALL "reltap_[a-z0-9_]+" names "${names}")
list(REMOVE_ITEM names reltap_debug)
list(JOIN names ", " names)
add_library(reltap_linked_in OBJECT linked_in.c)
target_include_directories(reltap_linked_in PRIVATE .)
target_link_libraries(reltap_linked_in PRIVATE reltap::headers)
target_compile_definitions(reltap_linked_in PRIVATE PUBLIC_FUNCTIONS="${names}")

set(objects $<TARGET_OBJECTS:reltap_linked_in> $<TARGET_OBJECTS:reltap>)
add_custom_command(OUTPUT ${folder}/reltap.o DEPENDS reltap reltap_linked_in ${objects}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
  COMMAND ${CMAKE_LINKER} -r -o ${folder}/whole.o ${objects} --start-group ${archives} --end-group
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=reltap_* ${folder}/whole.o
          ${folder}/reltap.o
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(reltap_static STATIC ${folder}/reltap.o)
add_library(reltap::static ALIAS reltap_static)
set_target_properties(reltap_static PROPERTIES OUTPUT_NAME reltap EXPORT_NAME static
  LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(reltap_static INTERFACE reltap::headers -pthread ${CMAKE_DL_LIBS})

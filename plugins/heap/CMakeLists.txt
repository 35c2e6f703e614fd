reltap_plugin(heap heap.c ledger.c mappings.c pprof.c record.c schedule.c summary.c table.c)
target_link_libraries(reltap_plugin_heap PRIVATE reltap_base)
target_include_directories(reltap_plugin_heap PRIVATE ..)

# GCC's C++ runtime has a demangler that is safe in a signal handler. Only that is linked in.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libsupc++.a
                OUTPUT_VARIABLE demangler OUTPUT_STRIP_TRAILING_WHITESPACE)
if(IS_ABSOLUTE "${demangler}")
  target_link_libraries(reltap_plugin_heap PRIVATE ${demangler})
  target_link_options(reltap_plugin_heap PRIVATE LINKER:--exclude-libs,ALL)
  target_compile_definitions(reltap_plugin_heap PRIVATE HAVE_DEMANGLER)
else()
  message(STATUS "reltap: heap's summary will show C++ names mangled: needs libsupc++.a")
endif()
target_compile_definitions(reltap_plugin_heap PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")

reltap_plugin(trace line.c process.c prototypes.c queue.c record.c sink.c trace.c writer.c)
target_link_libraries(reltap_plugin_trace PRIVATE reltap_base)
target_include_directories(reltap_plugin_trace PRIVATE ..)
target_compile_definitions(reltap_plugin_trace PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")

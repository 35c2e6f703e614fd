reltap_plugin(heap blocks.c heap.c pprof.c sites.c summary.c)
target_link_libraries(reltap_plugin_heap PRIVATE Threads::Threads)
target_compile_definitions(reltap_plugin_heap PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")

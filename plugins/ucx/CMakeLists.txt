# It needs none of UCX's headers: ucm.h has the little that it uses.
reltap_plugin(ucx plugin.c rcache.c)
target_link_libraries(reltap_plugin_ucx PRIVATE reltap_import)

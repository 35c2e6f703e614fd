reltap_plugin(mpi interposers.c plugin.c probe.c record.c teller.c walks.c)
target_link_libraries(reltap_plugin_mpi PRIVATE reltap_import reltap_decoder)

# The agent: what `patch-audit attach` loads into a running process.
add_library(reltap_attach SHARED agent.c)
target_link_libraries(reltap_attach PRIVATE reltap reltap_base)
target_link_options(reltap_attach PRIVATE LINKER:-z,nodelete,-z,now,-z,relro)
set_target_properties(reltap_attach PROPERTIES OUTPUT_NAME reltap-attach)

reltap_plugin(align align.c)
target_compile_definitions(reltap_plugin_align PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")

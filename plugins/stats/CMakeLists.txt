reltap_plugin(stats report.c stats.c tally.c)
target_link_libraries(reltap_plugin_stats PRIVATE reltap_base)
target_include_directories(reltap_plugin_stats PRIVATE ..)
target_compile_definitions(reltap_plugin_stats PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")

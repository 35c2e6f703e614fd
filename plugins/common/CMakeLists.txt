# Linked into each plugin that writes reports, so that plugins still depend on nothing of ours.
add_library(reltap_plugins_common STATIC file_name.c held.c)
target_link_libraries(reltap_plugins_common PUBLIC reltap_base)
target_include_directories(reltap_plugins_common PUBLIC ..)

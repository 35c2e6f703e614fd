# Reads machine code, for the patcher and for patch-audit, which reads any CPU's files.
add_library(reltap_decoder STATIC x86_64.c)
target_include_directories(reltap_decoder PUBLIC ..)
target_link_libraries(reltap PRIVATE reltap_decoder)

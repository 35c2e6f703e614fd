# Reads machine code, for the patcher and for patch-audit, which reads any CPU's files.
add_library(reltap_decoder STATIC code.c flow.c search.c unwind_table.c
  aarch64_idioms.c aarch64_steps.c x86_64.c x86_64_idioms.c x86_64_steps.c)
target_include_directories(reltap_decoder PUBLIC ..)
target_link_libraries(reltap PRIVATE reltap_decoder)

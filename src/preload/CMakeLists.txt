add_library(reltap_preload SHARED preload.c startup.c)
target_link_libraries(reltap_preload PRIVATE reltap reltap_base reltap_shim)
target_link_options(reltap_preload PRIVATE LINKER:--no-as-needed,-z,nodelete,-z,now,-z,relro)
set_target_properties(reltap_preload PROPERTIES OUTPUT_NAME reltap-preload)

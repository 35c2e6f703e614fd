add_library(reltap_startup SHARED requests.c)
target_link_libraries(reltap_startup PRIVATE reltap reltap_base)
target_link_options(reltap_startup PRIVATE LINKER:-z,nodelete,-z,now,-z,relro)
set_target_properties(reltap_startup PROPERTIES OUTPUT_NAME reltap-startup)

# preload.c says why it has no libc. libdl is empty from glibc 2.34, and is then left out.
add_library(reltap_preload SHARED preload.c startup.c)
target_include_directories(reltap_preload PRIVATE ..)
target_compile_options(reltap_preload PRIVATE -fno-sanitize=all -fno-stack-protector)
target_link_libraries(reltap_preload PRIVATE reltap::headers reltap_shim ${CMAKE_DL_LIBS} gcc)
target_link_options(reltap_preload PRIVATE -nostdlib -fno-sanitize=all
                    LINKER:--no-as-needed,-z,nodelete,-z,now,-z,relro)
set_target_properties(reltap_preload PROPERTIES OUTPUT_NAME reltap-preload)
add_dependencies(reltap_preload reltap_startup)

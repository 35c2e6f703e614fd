add_subdirectory(arch/${RELTAP_CPU})
target_include_directories(reltap PRIVATE arch/${RELTAP_CPU})

target_sources(reltap PRIVATE
  dlsym.c hooks.c image.c lock.c objects.c patcher.c protect.c routes.c scope.c sites.c slots.c
  stubs.c)

# It depends on nothing, since its dependencies would follow it into global scope.
add_library(reltap_shim SHARED shim/shim.c)
target_compile_options(reltap_shim PRIVATE -fno-sanitize=all -fno-stack-protector -fno-builtin)
target_link_options(reltap_shim PRIVATE
  -nostdlib -fno-sanitize=all LINKER:-z,nodelete,-z,now,-z,relro)
set_target_properties(reltap_shim PROPERTIES OUTPUT_NAME reltap-shim SOVERSION 1)
add_dependencies(reltap reltap_shim)

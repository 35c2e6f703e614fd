add_subdirectory(arch/${RELTAP_CPU})
target_include_directories(reltap PRIVATE arch/${RELTAP_CPU})

# Each line uses only those above it.
target_sources(reltap PRIVATE
  objects/image.c objects/image_function.c objects/imports.c objects/loader.c objects/objects.c
  objects/protect.c objects/scope.c

  shim_loader.c
  lock.c

  sites/original.c sites/rewrite.c sites/stubs.c sites/discover.c sites/sites.c

  chains/stub_pool.c
  chains/trail.c
  chains/exact.c
  chains/foreign.c
  chains/links.c
  chains/symbols.c
  chains/routes.c
  chains/hooks.c

  gotcha.c
  patches.c
  slots.c
  dlsym.c
  patcher.c)

# It depends on nothing, since its dependencies would follow it into global scope.
add_library(reltap_shim SHARED shim/shim.c)
target_compile_options(reltap_shim PRIVATE -fno-sanitize=all -fno-stack-protector -fno-builtin)
target_link_options(reltap_shim PRIVATE
  -nostdlib -fno-sanitize=all LINKER:-z,nodelete,-z,now,-z,relro)
set_target_properties(reltap_shim PROPERTIES OUTPUT_NAME reltap-shim SOVERSION 1)

set(image ${CMAKE_CURRENT_BINARY_DIR}/shim.image)
add_custom_command(OUTPUT ${image} DEPENDS reltap_shim VERBATIM
  COMMAND ${CMAKE_OBJCOPY} --strip-all $<TARGET_FILE:reltap_shim> ${image})
add_library(reltap_shim_image STATIC shim_image.c)
set_source_files_properties(shim_image.c PROPERTIES
  OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS SHIM_IMAGE="${image}")
target_link_libraries(reltap PRIVATE reltap_shim_image)

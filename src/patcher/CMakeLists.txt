string(TOLOWER "${CMAKE_SYSTEM_PROCESSOR}" cpu)
if(NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/arch/${cpu}/CMakeLists.txt)
  message(FATAL_ERROR "reltap does not support ${cpu}. To port it, add src/patcher/arch/${cpu}/cpu.h "
                      "and the files beside it that src/patcher/arch/arch.h asks for.")
endif()
add_subdirectory(arch/${cpu})
target_include_directories(reltap PRIVATE arch/${cpu})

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

# bench/adapters/NAME.so for reltap and for each peer that is installed.
set(adapter_dir ${PROJECT_BINARY_DIR}/bench/adapters)

add_library(adapter_load STATIC load.c)
target_include_directories(adapter_load PUBLIC ${PROJECT_SOURCE_DIR}/bench)
target_compile_definitions(adapter_load PRIVATE ADAPTER_DIR="${adapter_dir}")
target_link_libraries(adapter_load PUBLIC ${CMAKE_DL_LIBS})

function(bench_adapter name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(adapter_${name} MODULE ${arg_SOURCES})
  target_link_libraries(adapter_${name} PRIVATE ${arg_LIBRARIES})
  set_target_properties(adapter_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${adapter_dir})
  add_dependencies(adapter_load adapter_${name})
endfunction()

bench_adapter(reltap SOURCES reltap.c LIBRARIES reltap)
bench_adapter(busy SOURCES reltap.c LIBRARIES reltap)
target_compile_definitions(adapter_busy PRIVATE BUSY=1)

bench_adapter(userfaultfd SOURCES userfaultfd.c LIBRARIES Threads::Threads)
target_include_directories(adapter_userfaultfd PRIVATE ${PROJECT_SOURCE_DIR}/src)

reltap_optional(ADAPTER_UCX "UCX as a peer" ucx-ucs)
if(ADAPTER_UCX_FOUND)
  bench_adapter(ucx SOURCES ucx.c unfiltered.c LIBRARIES PkgConfig::ADAPTER_UCX)
  # Nothing of libucs is called, but it is what reads UCX's settings.
  target_link_options(adapter_ucx PRIVATE LINKER:--no-as-needed)

  # In its GOT mode the UCX of Debian 13 aborts as it loads a module, with no reltap present.
  include(CheckCSourceRuns)
  set(CMAKE_REQUIRED_LINK_OPTIONS -Wl,--no-as-needed)
  set(CMAKE_REQUIRED_LIBRARIES PkgConfig::ADAPTER_UCX)
  set(ENV{UCX_MEM_MMAP_HOOK_MODE} reloc)
  check_c_source_runs("#include <ucm/api/ucm.h>
    static void hear(ucm_event_type_t type, ucm_event_t *event, void *data) {}
    int main(void) { return ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, hear, 0); }"
    UCX_GOT_MODE_WORKS)
  unset(ENV{UCX_MEM_MMAP_HOOK_MODE})
endif()
target_compile_definitions(adapter_load PRIVATE UCX_GOT_MODE_WORKS=$<BOOL:${UCX_GOT_MODE_WORKS}>)

reltap_optional(ADAPTER_OMPI "Open MPI as a peer" ompi-c<5)
if(ADAPTER_OMPI_FOUND)
  find_library(OPEN_PAL_LIBRARY open-pal HINTS ${ADAPTER_OMPI_LIBRARY_DIRS} REQUIRED)
  bench_adapter(ompi SOURCES ompi.c unfiltered.c LIBRARIES ${OPEN_PAL_LIBRARY})
endif()

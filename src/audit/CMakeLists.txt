reltap_part(TOOLS RELTAP_AUDIT "patch-audit" libelf jansson)
if(NOT RELTAP_AUDIT_FOUND)
  return()
endif()

# All that reads files and processes. The tests and fuzzers link it too.
add_library(reltap_audit STATIC
  elf/cpu.c elf/dynamic.c elf/functions.c elf/image.c elf/symbols.c
  file/command.c file/inspect.c file/loader.c file/needed.c file/print.c file/search.c
  output/cli.c output/coverage.c output/files.c output/memory.c output/report.c output/table.c
  output/text.c
  pid/baseline.c pid/binding.c pid/cache_probes.c pid/caches.c pid/code.c pid/command.c
  pid/compare.c pid/conflicts.c pid/debug_block.c pid/entry.c pid/interposers.c pid/inline_calls.c
  pid/loaded.c pid/object.c pid/pids.c pid/preloads.c pid/print.c pid/process.c pid/ranks.c
  pid/scan.c pid/slots.c pid/traps.c
  report/answer.c report/command.c report/launches.c report/merge.c report/print.c
  report/rank_set.c report/read.c)
target_include_directories(reltap_audit PUBLIC ..)
target_link_libraries(reltap_audit PUBLIC reltap::headers reltap_base reltap_decoder PkgConfig::RELTAP_AUDIT)

add_executable(patch-audit
  launcher.c installed.c main.c plugin.c preloadable.c run.c
  doctor/child.c doctor/command.c doctor/print.c doctor/trial.c doctor/ways.c)
target_compile_definitions(patch-audit PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")
target_link_libraries(patch-audit PRIVATE reltap_audit reltap::reltap Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(attach)
target_link_libraries(patch-audit PRIVATE reltap_audit_attach)

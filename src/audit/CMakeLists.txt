reltap_optional(AUDIT "patch-audit" libelf jansson)
if(NOT AUDIT_FOUND)
  return()
endif()

add_executable(patch-audit
  main.c plugin.c preloadable.c run.c
  output/cli.c output/memory.c output/report.c output/table.c output/text.c)
target_include_directories(patch-audit PRIVATE ..)
target_compile_definitions(patch-audit PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")
target_link_libraries(patch-audit PRIVATE reltap::reltap PkgConfig::AUDIT)

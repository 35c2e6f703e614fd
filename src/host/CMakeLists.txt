target_sources(reltap PRIVATE
  elf_file.c inspect.c last_call.c loader.c manifest.c options.c search.c services.c signals.c
  services/file_name.c services/frame_rules.c services/kept_file.c services/output.c
  services/memory.c services/redirection.c services/signing_notes.c services/stacks.c
  services/storage.c services/symbols.c)

# Only its headers: the library is loaded when a plugin asks for call stacks.
reltap_optional(RELTAP_UNWIND "call stacks and the heap plugin" libunwind-generic)
target_include_directories(reltap SYSTEM PRIVATE ${RELTAP_UNWIND_INCLUDE_DIRS})
set_source_files_properties(services/frame_rules.c TARGET_DIRECTORY reltap PROPERTIES
  COMPILE_DEFINITIONS HAVE_LIBUNWIND=$<BOOL:${RELTAP_UNWIND_FOUND}>)

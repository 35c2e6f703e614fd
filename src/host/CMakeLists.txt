target_sources(reltap PRIVATE
  elf_file.c elf_reader.c inspect.c last_call.c loader.c manifest.c options.c search.c services.c signals.c
  services/file_name.c services/frame_rules.c services/kept_file.c services/output.c
  services/memory.c services/redirection.c services/stacks.c
  services/storage.c services/symbols.c
  services/eh_frame.c services/generated_code.c services/rule_cache.c)

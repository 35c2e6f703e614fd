target_sources(reltap PRIVATE
  elf_file.c elf_reader.c inspect.c last_call.c loader.c manifest.c options.c search.c services.c
  signals.c spare_stack.c services/destination.c services/eh_frame.c services/file_name.c
  services/frame_rules.c services/generated_code.c services/kept_file.c services/memory.c
  services/output.c services/redirection.c services/report.c services/report_file.c
  services/rule_cache.c services/run.c services/stacks.c services/stamp.c services/storage.c
  services/symbols.c
  services/debug_file.c services/modules.c)

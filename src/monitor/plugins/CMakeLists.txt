target_sources(reltap PRIVATE elf_file.c inspect.c loader.c manifest.c options.c search.c services.c)

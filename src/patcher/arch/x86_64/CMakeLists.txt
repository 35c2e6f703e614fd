target_sources(reltap PRIVATE code.c length.c site.S thunks.S)

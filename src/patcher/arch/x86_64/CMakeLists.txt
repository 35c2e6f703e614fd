target_sources(reltap PRIVATE code.c site.S thunks.S)

target_sources(reltap PRIVATE debug.c error.c intern.c parse.c ranges.c sys.c thread.c)

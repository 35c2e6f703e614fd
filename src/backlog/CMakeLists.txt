target_sources(reltap PRIVATE backlog.c)

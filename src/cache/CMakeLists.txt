target_sources(reltap PRIVATE arena.c cache.c get.c index.c ledger.c lru.c miss.c pending.c trust.c)

reltap_subdirectories()

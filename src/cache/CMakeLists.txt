target_sources(reltap PRIVATE
  cache.c drain_thread.c events.c get.c index.c lru.c miss.c pool.c regions.c)

reltap_subdirectories()

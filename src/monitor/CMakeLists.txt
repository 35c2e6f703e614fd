target_sources(reltap PRIVATE
  alloc/align.c alloc/allocator.c alloc/events.c alloc/freed.c
  events/dispatch.c events/queries.c events/subscription.c events/watch.c
  hooks/hook.c hooks/signature.c hooks/signature_hook.c
  host/coverage.c host/demand.c host/fork.c host/selftest.c host/session.c
  sources/calls.c sources/direct.c sources/files.c sources/forward.c sources/kernel.c
  sources/kernel_queue.c
  sources/maps.c sources/reloc.c sources/site.c)

reltap_subdirectories()

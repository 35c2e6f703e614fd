target_sources(reltap PRIVATE session/session.c)
target_sources(reltap PRIVATE
  events/dispatch.c events/pending.c events/queries.c events/release.c
  events/subscription.c events/watch.c events/watch_map.c)

target_sources(reltap PRIVATE alloc/allocator.c alloc/aligner.c alloc/extras.c alloc/events.c
  alloc/mark.c alloc/protect.c alloc/sampling.c)

target_sources(reltap PRIVATE
  sources/calls.c sources/file_cuts.c sources/intercept.c sources/selftest.c
  sources/kernel_queue.c sources/kernel_ranges.c sources/userfault.c sources/source.c
  sources/evidence.c sources/rings.c
  sources/reloc_source.c sources/site_source.c sources/kernel_source.c sources/freed_source.c)
target_sources(reltap PRIVATE sources/backing.c sources/bare_forks.c
  sources/mapping_table.c sources/mappings.c)
target_sources(reltap PRIVATE control/checks.c control/twin.c)
target_sources(reltap PRIVATE
  control/coverage.c control/fork.c control/coverage_call.c control/subscribe.c control/update.c
  control/watch_calls.c)

target_sources(reltap PRIVATE
  hooks/aliases.c hooks/align.c hooks/hook.c hooks/libffi.c hooks/loader_bypass.c
  hooks/signature.c hooks/signature_hook.c hooks/unused.c)

target_sources(reltap PRIVATE open.c)

target_sources(reltap PRIVATE debug.c error.c fork_lock.c intern.c parse.c ranges.c sys.c thread.c)

# gcc warns of every fence under ThreadSanitizer. Ours order reads that it is told to ignore.
target_compile_options(reltap PRIVATE $<$<C_COMPILER_ID:GNU>:-Wno-tsan>)

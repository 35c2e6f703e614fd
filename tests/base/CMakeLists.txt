reltap_test(base_ranges SOURCES ranges.c ../../src/base/ranges.c LIBRARIES reltap_base
            LABELS sanitize)
reltap_test(base_fork SOURCES fork.c LIBRARIES reltap_base LABELS sanitize)
reltap_test(base_sys SOURCES sys.c LIBRARIES reltap_base LABELS sanitize)
reltap_test(base_rank SOURCES rank.c LIBRARIES reltap_base LABELS sanitize)
reltap_test(base_thread SOURCES thread.c ../../src/base/thread.c ../../src/base/debug.c
            LIBRARIES reltap_base LABELS monitor)

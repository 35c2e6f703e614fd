reltap_test(base_ranges SOURCES ranges.c ../../src/base/ranges.c LIBRARIES reltap_base
            LABELS sanitize)

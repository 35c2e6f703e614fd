reltap_test(backlog SOURCES backlog.c LIBRARIES test_process reltap LABELS cache sanitize)
target_include_directories(test_backlog PRIVATE ${PROJECT_SOURCE_DIR}/src)
reltap_test(backlog_subscribed SOURCES subscribed.c LIBRARIES test_listener LABELS cache)

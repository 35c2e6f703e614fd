reltap_test(model_window SOURCES window.c LABELS monitor)

reltap_subdirectories()

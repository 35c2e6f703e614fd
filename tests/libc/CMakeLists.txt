reltap_test(libc SOURCES libc.c LIBRARIES test_listener LABELS monitor)

if(TARGET patch-audit AND NOT CMAKE_CROSSCOMPILING)
  add_executable(libc_idler idler.c)
  target_link_libraries(libc_idler PRIVATE -Wl,--no-as-needed Threads::Threads m ${CMAKE_DL_LIBS})
  reltap_test(libc_untouched SOURCES untouched.c)
  add_dependencies(test_libc_untouched libc_idler patch-audit)
endif()

add_library(example_leaks MODULE leaks.c)
target_link_libraries(example_leaks PRIVATE reltap::headers Threads::Threads)
set_target_properties(example_leaks PROPERTIES
  PREFIX "" OUTPUT_NAME leaks LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

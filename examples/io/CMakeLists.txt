add_library(example_io MODULE io.c)
target_link_libraries(example_io PRIVATE reltap::headers)
set_target_properties(example_io PROPERTIES
  PREFIX "" OUTPUT_NAME io LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Copy this folder anywhere, then: cmake -B build && cmake --build build
cmake_minimum_required(VERSION 3.18...3.25)
project(template LANGUAGES C)

if(NOT TARGET reltap::headers)
  find_package(reltap 1 REQUIRED)
endif()

add_library(template MODULE template.c)
target_link_libraries(template PRIVATE reltap::headers)
set_target_properties(template PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

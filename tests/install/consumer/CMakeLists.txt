# A project that uses reltap, in the way that HOW names.
cmake_minimum_required(VERSION 3.18...3.25)
project(consumer C)
enable_testing()

get_cmake_property(before CACHE_VARIABLES)

if(HOW STREQUAL subdirectory)
  add_subdirectory(reltap)
elseif(HOW STREQUAL git)
  include(FetchContent)
  FetchContent_Declare(reltap GIT_REPOSITORY ${RELTAP_URL} GIT_TAG main)
  FetchContent_MakeAvailable(reltap)
else()
  find_package(reltap 1.0 REQUIRED)
endif()

add_executable(embedder embedder.c)
target_link_libraries(embedder PRIVATE reltap::reltap)

add_executable(static_embedder EXCLUDE_FROM_ALL embedder.c)
target_link_libraries(static_embedder PRIVATE reltap::static)

add_library(plugin MODULE plugin.c)
target_link_libraries(plugin PRIVATE reltap::headers)

# Whatever reltap leaves in the cache is in its own name, or CMake's.
get_cmake_property(added CACHE_VARIABLES)
list(REMOVE_ITEM added ${before})
list(FILTER added EXCLUDE REGEX
     "RELTAP|reltap|CMAKE_|FETCHCONTENT|FIND_PACKAGE|^GIT_|PKG_CONFIG|^prefix_result$|GNUInstallDirs")
if(added OR CMAKE_BUILD_TYPE OR CMAKE_C_FLAGS)
  message(FATAL_ERROR "reltap changed this project's settings: ${added}")
endif()

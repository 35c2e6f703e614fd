add_library(test_support STATIC support.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
set(emulator)
foreach(word IN LISTS CMAKE_CROSSCOMPILING_EMULATOR)
  string(APPEND emulator "${word} ")
endforeach()
target_compile_definitions(test_support PUBLIC
  EMULATOR="${emulator}"
  BUILD_DIR="${PROJECT_BINARY_DIR}" SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC
  reltap::headers PkgConfig::CMOCKA Threads::Threads rt ${CMAKE_DL_LIBS})

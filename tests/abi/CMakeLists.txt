# Built from the copy of the version 1 headers, never from abi/.
add_library(v1_plugin MODULE v1/plugin.c)
add_executable(v1_embedder v1/embedder.c)
target_include_directories(v1_plugin PRIVATE v1)
target_include_directories(v1_embedder PRIVATE v1)
target_link_libraries(v1_embedder PRIVATE $<LINK_ONLY:reltap> ${CMAKE_DL_LIBS})
add_test(NAME abi_v1 COMMAND v1_embedder $<TARGET_FILE:v1_plugin>)

find_program(PYTHON3 python3)
find_program(CXX_DRIVER NAMES c++ g++ clang++)
if(NOT PYTHON3 OR NOT CXX_DRIVER OR CMAKE_CROSSCOMPILING)
  message(STATUS "reltap: leaving out the header checks: needs python3 and a native C++ compiler")
  return()
endif()
foreach(group Headers Libraries Manual)
  string(TOLOWER abi_${group} name)
  add_test(NAME ${name} COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/headers.py
           ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER} ${CXX_DRIVER} ${group})
endforeach()

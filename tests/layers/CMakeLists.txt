find_program(PYTHON3 python3)
if(NOT PYTHON3 OR NOT CMAKE_EXPORT_COMPILE_COMMANDS)
  message(STATUS "reltap: leaving out the check of the layers: needs python3 and compile_commands.json")
  return()
endif()

add_test(NAME layers COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/check.py
         ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_NM})

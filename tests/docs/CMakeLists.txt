find_program(PYTHON3 python3)
if(NOT PYTHON3 OR NOT RELTAP_INSTALL OR CMAKE_CROSSCOMPILING)
  message(STATUS "reltap: leaving out the test of the manual: needs python3 and a native install")
  return()
endif()

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME docs_install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(NAME docs_examples COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/examples.py
                                    ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${prefix})
set_tests_properties(docs_install PROPERTIES FIXTURES_SETUP docs RESOURCE_LOCK install)
set_tests_properties(docs_examples PROPERTIES FIXTURES_REQUIRED docs TIMEOUT 600)

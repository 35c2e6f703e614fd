if(NOT RELTAP_INSTALL OR CMAKE_CROSSCOMPILING)
  return()
endif()

reltap_test(install SOURCES install.c consumer.c LABELS packaging TIMEOUT 600)
reltap_test(source_build SOURCES source_build.c consumer.c LABELS packaging TIMEOUT 900)
target_compile_definitions(test_install PRIVATE LIBDIR="${CMAKE_INSTALL_LIBDIR}")
set_tests_properties(install PROPERTIES RESOURCE_LOCK install)

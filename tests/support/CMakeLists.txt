add_library(test_support STATIC support.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
set(emulator)
foreach(word IN LISTS CMAKE_CROSSCOMPILING_EMULATOR)
  string(APPEND emulator "${word} ")
endforeach()
target_compile_definitions(test_support PUBLIC
  EMULATOR="${emulator}" UCX_GOT_MODE_WORKS=$<BOOL:${UCX_GOT_MODE_WORKS}>
  BUILD_DIR="${PROJECT_BINARY_DIR}" SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC
  reltap::headers PkgConfig::CMOCKA Threads::Threads rt ${CMAKE_DL_LIBS})

pkg_check_modules(OPEN_MPI_5 QUIET ompi-c>=5)
find_program(MPIRUN mpirun)
if(OPEN_MPI_5_FOUND AND MPIRUN)
  configure_file(mpirun.in bin/mpirun @ONLY)
  set(set_path ${CMAKE_CURRENT_BINARY_DIR}/set_path.cmake)
  file(WRITE ${set_path} "set(ENV{PATH} \"${CMAKE_CURRENT_BINARY_DIR}/bin:\$ENV{PATH}\")\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${set_path})
endif()

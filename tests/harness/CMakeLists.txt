# What the black-box tests of the core share. test_process does not link libreltap.
add_library(test_process STATIC process.c memory.c)
target_link_libraries(test_process PUBLIC test_support)
# Calls that the tests make for their side effects must not be optimised away.
target_compile_options(test_process PUBLIC -fno-builtin)

add_library(test_listener STATIC listener.c)
target_link_libraries(test_listener PUBLIC test_process reltap)

if(CMAKE_CXX_COMPILER)
  reltap_fixture(cxx cxx.cc)
  target_compile_options(fixture_cxx PRIVATE -std=c++17 -fsized-deallocation -fno-optimize-sibling-calls)
  add_dependencies(test_process fixture_cxx)
endif()

reltap_fixture(releaser releaser.c)
target_link_options(fixture_releaser PRIVATE LINKER:-z,now,-z,relro)
add_dependencies(test_process fixture_releaser)

reltap_fixture(own_calls own_calls.c)
add_dependencies(test_process fixture_own_calls)

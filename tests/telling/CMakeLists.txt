# The mpi plugin, on libraries that keep their own hooks.
if(NOT TARGET patch-audit)
  return()
endif()

foreach(way IN ITEMS code slots symbol)
  reltap_fixture(cache_by_${way} unknown_cache.c ../importing/buffers.c)
  target_compile_definitions(fixture_cache_by_${way} PRIVATE HOOKS_${way})
  target_link_libraries(fixture_cache_by_${way} PRIVATE test_support)
  add_executable(told_by_${way} user.c)
  target_link_libraries(told_by_${way} PRIVATE fixture_cache_by_${way} test_support)
  list(APPEND users told_by_${way})
endforeach()
add_executable(told_linked_in user.c unknown_cache.c)
target_compile_definitions(told_linked_in PRIVATE HOOKS_code)
target_link_libraries(told_linked_in PRIVATE test_buffers)
reltap_fixture(later_interposer later_interposer.c)
reltap_fixture(munmap_wrapper wrapper.c)
target_link_libraries(fixture_munmap_wrapper PRIVATE ${CMAKE_DL_LIBS})

reltap_test(mpi_teller SOURCES test_teller.c LIBRARIES fixture_cache_by_code test_loading)
target_include_directories(test_mpi_teller PRIVATE ${PROJECT_SOURCE_DIR}/plugins
                           ${PROJECT_SOURCE_DIR}/src)
add_dependencies(test_mpi_teller reltap_product)

reltap_test(mpi_telling SOURCES test_telling.c LABELS mpi TIMEOUT 400)
add_dependencies(test_mpi_telling reltap_product fixture_later_interposer fixture_munmap_wrapper
                 told_linked_in ${users})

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
reltap_fixture(later_interposer later_interposer.c)

reltap_test(mpi_telling SOURCES test_telling.c LABELS mpi TIMEOUT 400)
add_dependencies(test_mpi_telling reltap_product fixture_later_interposer ${users})

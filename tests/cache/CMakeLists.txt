add_library(cache_rig STATIC rig.c)
target_link_libraries(cache_rig PUBLIC test_process reltap)

foreach(name IN ITEMS regions merging limits calls releases draining mappings)
  reltap_test(cache_${name} SOURCES ${name}.c LIBRARIES cache_rig LABELS cache sanitize)
endforeach()
set_property(TEST cache_regions APPEND PROPERTY LABELS tags) # which CI also runs on aarch64
foreach(name IN ITEMS fork sources hardship)
  reltap_test(cache_${name} SOURCES ${name}.c LIBRARIES cache_rig LABELS cache)
endforeach()
reltap_fixture(cache_go go.c)
add_dependencies(test_cache_sources fixture_cache_go)
reltap_test(cache_model SOURCES model.c model_generations.c LIBRARIES cache_rig
            LABELS cache sanitize)

if(TARGET reltap::uring)
  reltap_test(cache_uring SOURCES model.c uring.c
              LIBRARIES cache_rig reltap::uring PkgConfig::RELTAP_URING LABELS cache sanitize)
  reltap_test(cache_story SOURCES story.c LIBRARIES test_process LABELS cache)
  add_dependencies(test_cache_story reltap-story)
endif()

if(TARGET reltap::ofi)
  reltap_test(cache_ofi SOURCES ofi.c LIBRARIES cache_rig reltap::ofi PkgConfig::RELTAP_OFI)
endif()

reltap_subdirectories()

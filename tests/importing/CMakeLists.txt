# What the tests of the libfabric, ucx and openmpi plugins share.
add_library(test_buffers STATIC buffers.c)
target_link_libraries(test_buffers PUBLIC test_support)

add_library(test_loading STATIC loading.c)
target_link_libraries(test_loading PUBLIC test_buffers test_listener)

reltap_fixture(like_go like_go.c)
add_dependencies(test_loading fixture_like_go)

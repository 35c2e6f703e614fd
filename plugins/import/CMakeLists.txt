# What the plugins that serve another library's cache have in common. Each links its own copy.
add_library(reltap_import STATIC feed.c library.c locks.c)
target_include_directories(reltap_import PUBLIC ${PROJECT_SOURCE_DIR}/plugins)
target_link_libraries(reltap_import PUBLIC reltap::headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(reltap_import INTERFACE RELTAP_VERSION="${PROJECT_VERSION}")

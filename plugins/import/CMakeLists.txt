# What the plugins that serve another library's cache have in common. Each links its own copy, and
# stays loaded, since that library may keep pointers to it.
add_library(reltap_import STATIC accounts.c exports.c json.c known.c library.c locks.c pinning.c
            registrations.c relay.c report.c reporter.c
            ${PROJECT_SOURCE_DIR}/src/patcher/objects/image.c)
target_link_libraries(reltap_import PUBLIC reltap::headers reltap_base ${CMAKE_DL_LIBS})
target_include_directories(reltap_import PUBLIC ..)
target_compile_options(reltap_import PRIVATE -fno-lto) # accounts.c defines a symbol in assembly
target_link_options(reltap_import INTERFACE LINKER:-z,nodelete)
target_compile_definitions(reltap_import INTERFACE RELTAP_VERSION="${PROJECT_VERSION}")

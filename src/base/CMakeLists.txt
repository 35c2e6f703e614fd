# What keeps no state of the monitor's, so that plugins and programs of ours can link a copy.
add_library(reltap_base STATIC fork.c helper_thread.c maps.c parse.c pool.c proc.c ranges.c rank.c sized.c
            sys.c text.c write.c)
target_compile_definitions(reltap_base PRIVATE RELTAP_VERSION="${PROJECT_VERSION}")
target_include_directories(reltap_base PUBLIC ..)
target_link_libraries(reltap_base PUBLIC reltap::headers Threads::Threads)

target_sources(reltap PRIVATE debug.c error.c foreign_thread.c intern.c memory_calls.c thread.c)
# A canary is read through the thread pointer.
set_source_files_properties(foreign_thread.c TARGET_DIRECTORY reltap
                            PROPERTIES COMPILE_OPTIONS "-fno-stack-protector;-fno-sanitize=all")
target_link_libraries(reltap PRIVATE reltap_base)

# Neither needs Open MPI's headers: opal.h has the little that they use.
reltap_plugin(openmpi plugin.c tree.c)
target_link_libraries(reltap_plugin_openmpi PRIVATE reltap_import)

add_library(mca_memory_reltap MODULE component.c)
target_link_libraries(mca_memory_reltap PRIVATE reltap_import)
add_dependencies(mca_memory_reltap reltap)
target_link_options(mca_memory_reltap PRIVATE LINKER:-z,now,-z,relro)
set_target_properties(mca_memory_reltap PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/reltap/openmpi)

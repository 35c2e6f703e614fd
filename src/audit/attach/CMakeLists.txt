# libdw unwinds a thread's stack, to tell whether it is inside malloc or the loader.
reltap_part(ATTACH RELTAP_ATTACH "patch-audit attach" libdw)
if(RELTAP_ATTACH_FOUND)
  add_library(reltap_audit_attach OBJECT
    ${RELTAP_CPU}.c allocator.c borrow.c command.c filter.c job.c moment.c ptrace.c request.c
    seccomp.c target.c thread.c unwind.c worker.c)
  target_link_libraries(reltap_audit_attach PUBLIC PkgConfig::RELTAP_ATTACH)
  add_dependencies(patch-audit reltap_attach)
else()
  add_library(reltap_audit_attach OBJECT absent.c)
endif()
target_link_libraries(reltap_audit_attach PUBLIC reltap_audit)

# Sets RELTAP_CPU to the folder under src/patcher/arch/ that serves the target, and turns on that
# CPU's branch protection.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(FATAL_ERROR "reltap needs Linux with glibc, not ${CMAKE_SYSTEM_NAME}.")
endif()

set(RELTAP_CPU ${CMAKE_SYSTEM_PROCESSOR})
if(RELTAP_CPU MATCHES "^(x86_64|amd64|AMD64)$")
  set(RELTAP_CPU x86_64)
  add_compile_options(-fcf-protection=full)
elseif(RELTAP_CPU MATCHES "^(aarch64|arm64)$")
  set(RELTAP_CPU aarch64)
  add_compile_options(-mbranch-protection=standard)
endif()

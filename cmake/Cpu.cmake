# Sets RELTAP_CPU to the folder under src/patcher/arch/ that serves the target, and turns on that
# CPU's branch protection.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(FATAL_ERROR "reltap needs Linux with glibc, not ${CMAKE_SYSTEM_NAME}.")
endif()

string(TOLOWER "${CMAKE_SYSTEM_PROCESSOR}" RELTAP_CPU)
if(CMAKE_SIZEOF_VOID_P EQUAL 4 AND RELTAP_CPU MATCHES "64$")
  string(APPEND RELTAP_CPU -ilp32)
endif()

if(RELTAP_CPU MATCHES "^(x86_64|amd64)$")
  set(RELTAP_CPU x86_64)
  add_compile_options(-fcf-protection=full)
elseif(RELTAP_CPU MATCHES "^(aarch64|arm64)$")
  set(RELTAP_CPU aarch64)
  add_compile_options(-mbranch-protection=standard)
elseif(NOT EXISTS ${PROJECT_SOURCE_DIR}/src/patcher/arch/${RELTAP_CPU}/cpu.h)
  message(FATAL_ERROR "reltap does not support ${RELTAP_CPU}. To port it, add "
    "src/patcher/arch/${RELTAP_CPU}/cpu.h and the files beside it that src/patcher/arch/arch.h "
    "asks for, and the system call instruction in src/base/sys.h.")
endif()

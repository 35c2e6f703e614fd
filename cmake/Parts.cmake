# The optional parts. Each RELTAP_WITH_* is AUTO to build the part if what it needs is found, ON to
# fail without that, or OFF.
set(RELTAP_PARTS TOOLS ATTACH LIBFABRIC OFI URING VERBS MANUAL)

foreach(part IN LISTS RELTAP_PARTS)
  set(RELTAP_WITH_${part} AUTO CACHE STRING "AUTO, ON or OFF")
  set_property(CACHE RELTAP_WITH_${part} PROPERTY STRINGS AUTO ON OFF)
  string(TOUPPER "${RELTAP_WITH_${part}}" choice)
  if(NOT choice MATCHES "^(AUTO|ON|YES|TRUE|1|OFF|NO|FALSE|0)$")
    message(FATAL_ERROR "RELTAP_WITH_${part} must be AUTO, ON or OFF, not '${RELTAP_WITH_${part}}'")
  endif()
  if(NOT choice STREQUAL AUTO AND choice)
    set(choice ON)
  endif()
  set(RELTAP_WITH_${part} ${choice})
endforeach()

get_cmake_property(unknown CACHE_VARIABLES)
list(JOIN RELTAP_PARTS "|" known)
list(FILTER unknown INCLUDE REGEX "^RELTAP_WITH_")
list(FILTER unknown EXCLUDE REGEX "^RELTAP_WITH_(${known})$")
foreach(name IN LISTS unknown)
  unset(${name} CACHE)
  message(SEND_ERROR "${name} names no part of reltap. The parts are ${known}.")
endforeach()

if(RELTAP_WITH_ATTACH STREQUAL ON)
  if(NOT RELTAP_WITH_TOOLS)
    message(FATAL_ERROR "RELTAP_WITH_ATTACH is ON, and attach is a part of RELTAP_WITH_TOOLS")
  endif()
  set(RELTAP_WITH_TOOLS ON)
endif()

# Says that WHAT is left out for lack of NEEDS, or fails if RELTAP_WITH_PART requires it.
function(reltap_leave_out part what needs)
  if(RELTAP_WITH_${part} STREQUAL ON)
    message(SEND_ERROR "RELTAP_WITH_${part} is ON, and ${what} needs ${needs}")
  else()
    message(STATUS "reltap: leaving out ${what}: needs ${needs}")
  endif()
endfunction()

# reltap_part(PART VAR WHAT MODULE...) finds pkg-config modules as the target PkgConfig::VAR and
# sets VAR_FOUND, as RELTAP_WITH_PART allows.
macro(reltap_part part var what)
  if(DEFINED RELTAP_WITH_${part} AND NOT RELTAP_WITH_${part})
    set(${var}_FOUND FALSE CACHE INTERNAL "")
  else()
    pkg_check_modules(${var} QUIET IMPORTED_TARGET GLOBAL ${ARGN})
    if(NOT ${var}_FOUND)
      string(JOIN ", " reltap_missing ${ARGN})
      reltap_leave_out(${part} "${what}" "${reltap_missing}")
    endif()
  endif()
endmacro()

# The same for a test, an example or a benchmark, which no option requires.
macro(reltap_optional var what)
  reltap_part(NONE ${var} "${what}" ${ARGN})
endmacro()

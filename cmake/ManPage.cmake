# cmake -DSCDOC=program -DSOURCE=NAME.3.scd -DPAGE=folder/NAME.3 -P ManPage.cmake
# Builds the page, and a link to it for each other name in its NAME section.
get_filename_component(folder ${PAGE} DIRECTORY)
get_filename_component(page ${PAGE} NAME)
get_filename_component(section ${PAGE} LAST_EXT)
file(MAKE_DIRECTORY ${folder})
execute_process(COMMAND ${SCDOC} INPUT_FILE ${SOURCE} OUTPUT_VARIABLE roff RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "scdoc failed on ${SOURCE}")
endif()

file(READ ${SOURCE} text)
string(REPLACE "\\" "" text "${text}")
if(NOT text MATCHES "\n# NAME\n+(([a-z0-9_-]+,[ \n]+)*[a-z0-9_-]+)[ \n]+-[ \n]")
  message(FATAL_ERROR "${SOURCE} needs a NAME section such as: one, other - what they do")
endif()
string(REGEX MATCHALL "[^, \n]+" names "${CMAKE_MATCH_1}")

# A link left by an earlier build would be written through.
file(REMOVE ${PAGE})
file(WRITE ${PAGE} "${roff}")
get_filename_component(sources ${SOURCE} DIRECTORY)
foreach(name IN LISTS names)
  if(NOT EXISTS ${sources}/${name}${section}.scd)
    file(CREATE_LINK ${page} ${folder}/${name}${section} SYMBOLIC)
  endif()
endforeach()

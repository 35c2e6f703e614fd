# cmake -DSCDOC=program -DSOURCE=NAME.3.scd -DPAGE=folder/NAME.3 -P ManPage.cmake
# Builds the page, and a link to it for each other name in its NAME section.
cmake_path(GET PAGE PARENT_PATH folder)
cmake_path(GET PAGE FILENAME page)
cmake_path(GET PAGE EXTENSION LAST_ONLY section)
file(MAKE_DIRECTORY ${folder})
execute_process(COMMAND ${SCDOC} INPUT_FILE ${SOURCE} OUTPUT_VARIABLE roff
                COMMAND_ERROR_IS_FATAL ANY)

file(READ ${SOURCE} text)
string(REPLACE "\\" "" text "${text}")
if(NOT text MATCHES "\n# NAME\n+(([a-z0-9_-]+,[ \n]+)*[a-z0-9_-]+)[ \n]+-[ \n]")
  message(FATAL_ERROR "${SOURCE} needs a NAME section such as: one, other - what they do")
endif()
string(REGEX MATCHALL "[^, \n]+" names "${CMAKE_MATCH_1}")

# A link left by an earlier build would be written through.
file(REMOVE ${PAGE})
file(WRITE ${PAGE} "${roff}")
cmake_path(GET SOURCE PARENT_PATH sources)
foreach(name IN LISTS names)
  if(NOT EXISTS ${sources}/${name}${section}.scd)
    file(CREATE_LINK ${page} ${folder}/${name}${section} SYMBOLIC)
  endif()
endforeach()

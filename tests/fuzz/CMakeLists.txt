# tw_add_fuzzer(NAME [MUTATIONS N] [SOURCES ...] [LINK ...]): the program fuzz_NAME, from
# targets/NAME.c. With TRACEWIRE_FUZZ it is a libFuzzer program. Otherwise it is a test that runs
# the seeds and N mutations of them, or ten times as many under --long.
function(tw_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MUTATIONS" "SOURCES;LINK")
  if(NOT arg_MUTATIONS)
    set(arg_MUTATIONS 300)
  endif()
  set(program fuzz_${name})
  add_executable(${program} targets/${name}.c ${arg_SOURCES})
  target_link_libraries(${program} PRIVATE ${arg_LINK} tw_common)
  if(TRACEWIRE_FUZZ)
    target_link_libraries(${program} PRIVATE tw_libfuzzer)
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${program} PRIVATE driver.c)
    target_compile_definitions(${program} PRIVATE TW_FUZZ_MUTATIONS=${arg_MUTATIONS})
    target_link_libraries(${program} PRIVATE tw_test_support)
    add_test(NAME ${program} COMMAND ${program})
  endif()
endfunction()

add_library(tw_libfuzzer OBJECT libfuzzer.c)

# Clang leaves the sanitizers' runtime to the program that loads a library.
if(TRACEWIRE_FUZZ)
  foreach(library IN ITEMS tw_consumer tw_embed tw_sdk)
    target_link_options(${library} PRIVATE LINKER:-z,undefs)
  endforeach()
endif()

include(files.cmake)
include(producers.cmake)
include(service.cmake)

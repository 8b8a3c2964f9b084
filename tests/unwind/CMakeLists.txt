# The subject steps through its own instructions, which takes x86's trap flag.
if(NOT TRACEWIRE_PROFILER OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

add_library(tw_unwind_rig STATIC rig.c)
target_link_libraries(tw_unwind_rig PUBLIC tw_probes tw_test_support)

# One program, as three builds describe and load it.
function(tw_add_unwind_subject name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMPILE;LINK")
  add_executable(${name} subject.c)
  target_compile_options(${name} PRIVATE -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls
                                         -fno-sanitize=all ${arg_COMPILE})
  target_link_options(${name} PRIVATE -fno-sanitize=all -Wl,-z,lazy ${arg_LINK})
  target_link_libraries(${name} PRIVATE Threads::Threads)
  add_dependencies(tw_unwind_rig ${name})
endfunction()
tw_add_unwind_subject(unwind-subject)
tw_add_unwind_subject(unwind-subject-fixed LINK -no-pie -Wl,--no-ld-generated-unwind-info)
tw_add_unwind_subject(unwind-subject-debug-frame COMPILE -fno-asynchronous-unwind-tables)

foreach(test IN ITEMS stacks processes)
  tw_add_test(${test}.c LINK tw_unwind_rig)
endforeach()

if(NOT TRACEWIRE_PROFILER)
  return()
endif()

# profile_work, with an attach server.
add_executable(in_process_host ../profile/work.c host.c)
target_compile_options(in_process_host PRIVATE -O2 -g -fno-optimize-sibling-calls)
target_link_libraries(in_process_host PRIVATE tw_sdk)

add_library(in_process_profiler MODULE profiler.c)
target_include_directories(in_process_profiler PRIVATE ${PROJECT_SOURCE_DIR}/producer/include)

add_executable(in_process_no_perf no_perf.c)
add_executable(in_process_static static.c)
target_link_options(in_process_static PRIVATE -static)
foreach(name IN ITEMS in_process_no_perf in_process_static)
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
endforeach()

add_library(tw_in_process_rig STATIC rig.c)
target_link_libraries(tw_in_process_rig PUBLIC tw_profile_rig)
add_dependencies(tw_in_process_rig
  in_process_host in_process_no_perf in_process_profiler in_process_static)

foreach(test IN ITEMS attach profile)
  tw_add_test(${test}.c LINK tw_in_process_rig)
endforeach()
target_compile_definitions(in_process_attach PRIVATE PROFILER="$<TARGET_FILE:in_process_profiler>")

# The agent samples at the kernel's tick, so its shares are only as good as the machine is quiet.
set_tests_properties(in_process_attach in_process_profile PROPERTIES RUN_SERIAL ON)

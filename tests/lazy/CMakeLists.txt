if(NOT TRACEWIRE_PROFILER)
  return()
endif()

tw_add_test(decisions.c SOURCES fake_sampler.c LINK tw_probes)

add_executable(lazy-workload workload.c)
target_compile_options(lazy-workload PRIVATE -O1 -fomit-frame-pointer -fno-sanitize=all)
target_link_options(lazy-workload PRIVATE -fno-sanitize=all)
target_include_directories(lazy-workload PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(lazy-workload PRIVATE Threads::Threads)

tw_add_test(workloads.c LINK tw_ftrace_rig)
add_dependencies(lazy_workloads lazy-workload)

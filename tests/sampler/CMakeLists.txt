if(NOT TRACEWIRE_PROFILER)
  return()
endif()

# A sanitizer would add faults and threads of its own to those that the tests count.
add_executable(sampler-target target.c)
target_compile_options(sampler-target PRIVATE -O0 -fno-sanitize=all)
target_link_options(sampler-target PRIVATE -fno-sanitize=all)
target_link_libraries(sampler-target PRIVATE Threads::Threads)

add_library(tw_sampler_rig STATIC rig.c)
target_link_libraries(tw_sampler_rig PUBLIC tw_ftrace_rig tw_probes)
add_dependencies(tw_sampler_rig sampler-target)

tw_add_test(records.c LINK tw_probes)
tw_add_test(refusals.c LINK tw_sampler_rig)
tw_add_test(targets.c LINK tw_sampler_rig tw_procfs_rig)
tw_add_test(triggers.c LINK tw_sampler_rig THREADED)

# The sources are a library, so that tests can reach their parts.
add_library(tw_probes STATIC host/host.c)
target_link_libraries(tw_probes PUBLIC tw_sdk tw_common PkgConfig::libuv Threads::Threads)
add_subdirectory(ftrace)
add_subdirectory(kernel)
add_subdirectory(procfs)
if(TRACEWIRE_PROFILER)
  pkg_check_modules(libdw REQUIRED IMPORTED_TARGET GLOBAL libdw)
  target_compile_definitions(tw_probes PUBLIC TW_HAS_PROFILER)
  foreach(folder IN ITEMS perf resolve sampler sampler/lazy
                          stacks/scribe stacks/symbols stacks/unwind)
    add_subdirectory(${folder})
  endforeach()
endif()

add_executable(tracewire-probes main.c)
target_link_libraries(tracewire-probes PRIVATE tw_probes)
install(TARGETS tracewire-probes)

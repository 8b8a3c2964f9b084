add_executable(bench-probes EXCLUDE_FROM_ALL probes.c)
target_link_libraries(bench-probes PRIVATE tw_common Threads::Threads)

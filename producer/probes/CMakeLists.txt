# The sources are a library, so that tests can reach their parts.
add_library(tw_probes STATIC host/host.c)
target_link_libraries(tw_probes PUBLIC tw_sdk tw_common PkgConfig::libuv Threads::Threads)
add_subdirectory(ftrace)
add_subdirectory(procfs)

add_executable(tracewire-probes main.c)
target_link_libraries(tracewire-probes PRIVATE tw_probes)
install(TARGETS tracewire-probes)

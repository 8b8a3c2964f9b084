add_executable(ftrace-sleeper sleeper.c)
target_link_libraries(ftrace-sleeper PRIVATE tw_sdk tw_common)

add_library(tw_ftrace_rig STATIC rig.c scan.c)
target_link_libraries(tw_ftrace_rig PUBLIC tw_cli_rig)
add_dependencies(tw_ftrace_rig ftrace-sleeper tracewire-probes)

tw_add_test(instance.c LINK tw_ftrace_rig)
tw_add_test(requests.c LINK tw_ftrace_rig)
tw_add_test(sessions.c LINK tw_ftrace_rig)
tw_add_test(timeline.c LINK tw_ftrace_rig tw_probes)

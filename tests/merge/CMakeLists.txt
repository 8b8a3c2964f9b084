add_library(tw_merge_hosts STATIC hosts.c)
target_link_libraries(tw_merge_hosts PUBLIC tw_trace_builder tw_merge)

tw_add_test(clocks.c LINK tw_merge_hosts)
tw_add_test(files.c LINK tw_merge_hosts)

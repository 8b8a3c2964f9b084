tw_add_test(graph.c SOURCES browser.c LINK tw_trace_builder)
tw_add_test(stacks.c LINK tw_trace_builder tw_flame)

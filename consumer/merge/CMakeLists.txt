add_library(tw_merge STATIC alignment.c flows.c machines.c merge.c rewrite.c survey.c)
target_link_libraries(tw_merge PUBLIC tw_common tw_trace)

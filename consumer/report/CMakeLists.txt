add_library(tw_report STATIC losses.c)
target_link_libraries(tw_report PUBLIC tw_common)

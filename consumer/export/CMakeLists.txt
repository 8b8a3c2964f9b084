add_library(tw_export STATIC details.c export.c flows.c json.c markers.c sqlite.c tasks.c)
target_link_libraries(tw_export PUBLIC tw_common tw_trace tw_report)

add_library(tw_export STATIC
  details.c export.c flows.c markers.c tasks.c
  json/emit.c json/events.c
  sqlite/row.c sqlite/tables.c)
target_link_libraries(tw_export PUBLIC tw_common tw_trace tw_report)

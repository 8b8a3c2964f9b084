add_library(tw_report STATIC
  durations.c json.c losses.c profile.c profile_tables.c report.c schedule.c selection.c
  tables.c trace_losses.c compare/compare.c compare/tables.c)
target_link_libraries(tw_report PUBLIC tw_common tw_trace PkgConfig::jansson)

add_library(tw_report STATIC
  totals/durations.c totals/profile.c totals/schedule.c
  losses/losses.c losses/trace_losses.c
  report.c selection.c
  compare/compare.c compare/tables.c
  json/comparison.c json/profiles.c json/report.c json/values.c
  print/profile_tables.c print/tables.c)
target_link_libraries(tw_report PUBLIC tw_common tw_trace PkgConfig::jansson)

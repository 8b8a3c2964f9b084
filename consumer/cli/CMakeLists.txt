add_executable(tracewire
  main.c
  record/config.c
  record/signals.c
  record/record.c
  record/recording.c
  record/sources.c
  record/summary.c
  report.c
  sessions.c
  status.c
  support/json.c
  support/message.c
  support/output.c
  support/service.c
  support/table.c
  support/usage.c
)
target_link_libraries(tracewire PRIVATE tw_consumer tw_report tw_config tw_common
  PkgConfig::jansson)
install(TARGETS tracewire)

target_sources(tw_probes PRIVATE
  drain.c
  ftrace.c
  recorder.c
  statistics.c
  request/categories.c
  request/request.c
  request/selection.c
  tracefs/cpu.c
  tracefs/instance.c
)
target_link_libraries(tw_probes PRIVATE tw_config)
add_subdirectory(decode)

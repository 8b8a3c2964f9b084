target_sources(tw_probes PRIVATE
  process/memory.c
  process/names.c
  process/process_stats.c
  process/task.c
  system/counters.c
  system/formats.c
  system/hardware.c
  system/sys_stats.c
  system/system_info.c
  batch.c
  settings.c
)
target_link_libraries(tw_probes PUBLIC tw_config)

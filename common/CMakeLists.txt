add_library(tw_common STATIC
  base/backoff.c
  base/bytes.c
  base/checksum.c
  base/error.c
  base/options.c
  ipc/frame.c
  ipc/network.c
  ipc/route.c
  ipc/rpc.c
  ipc/socket.c
  sampling/counters.c
  sampling/filter.c
  sampling/form.c
  sampling/mapping.c
  sampling/perf_config.c
  sampling/plan.c
  shm/region.c
  system/folders.c
  system/log.c
  system/path.c
  system/process.c
  text/suggest.c
  text/text.c
  text/units.c
  wire/message.c
  wire/writer.c
)
target_link_libraries(tw_common PUBLIC tw_proto)

add_subdirectory(config)
add_subdirectory(attach)
add_subdirectory(tls)

add_library(tw_fleet STATIC
  agent/agent.c
  agent/announcement.c
  agent/daemon.c
  agent/ledger.c
  agent/orders.c
  agent/policy.c
  agent/recording.c
  agent/snapshot.c
  agent/standing.c
  agent/task.c
  agent/uploader.c
  incident.c
  selector.c
)
target_link_libraries(tw_fleet PUBLIC tw_common tw_consumer PkgConfig::nats Threads::Threads)

add_subdirectory(bus)
add_subdirectory(transfer)
add_subdirectory(operator)

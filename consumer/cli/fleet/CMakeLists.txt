if(NOT TRACEWIRE_FLEET)
  target_sources(tracewire PRIVATE absent.c)
  return()
endif()

target_sources(tracewire PRIVATE
  agent.c
  command.c
  forget.c
  hosts.c
  init.c
  jobs.c
  link.c
  prune.c
  pull.c
  record.c
  start.c
  stop.c
  support/board.c
  support/config.c
  support/delivery.c
  support/follow.c
  support/selection.c
)
target_link_libraries(tracewire PRIVATE tw_fleet)

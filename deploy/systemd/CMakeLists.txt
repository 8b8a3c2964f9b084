# The units name their programs without a path, which systemd finds under /usr and /usr/local.
set(units tracewired.service tracewired-consumer.socket tracewired-producer.socket
  tracewire-probes.service)
if(TRACEWIRE_FLEET)
  list(APPEND units tracewire-fleet-agent.service)
endif()
install(FILES ${units} DESTINATION lib/systemd/system)
install(FILES tracewire.sysusers DESTINATION lib/sysusers.d RENAME tracewire.conf)

if(TRACEWIRE_FLEET)
  tw_add_test(servers.c LINK tw_fleet_rig)
  add_dependencies(fleet_bus_servers fleet_actor tracewire tracewired)
endif()

if(NOT TRACEWIRE_FLEET)
  return()
endif()

add_executable(fleet_actor actor.c)
target_link_libraries(fleet_actor PRIVATE tw_sdk)

tw_add_test(commands.c LINK tw_fleet_rig)
tw_add_test(scenarios.c LINK tw_fleet_rig)
add_dependencies(fleet_commands tracewire)
add_dependencies(fleet_scenarios fleet_actor tracewire tracewired)

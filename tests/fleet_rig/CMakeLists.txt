if(TRACEWIRE_FLEET)
  add_library(tw_fleet_rig STATIC rig.c)
  target_link_libraries(tw_fleet_rig PUBLIC tw_test_support tw_fleet)
endif()

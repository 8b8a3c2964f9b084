if(TRACEWIRE_FLEET)
  tw_add_test(chunks.c LINK tw_fleet_rig THREADED)
  tw_add_test(outages.c LINK tw_fleet_rig tw_links_rig THREADED)
endif()

add_library(tw_relay_rig STATIC rig.c)
target_link_libraries(tw_relay_rig PUBLIC tw_service_rig)

tw_add_test(clocks.c LINK tw_relay_rig)
tw_add_test(producers.c LINK tw_relay_rig)

add_executable(recorder_actor actor.c)
target_link_libraries(recorder_actor PRIVATE tw_sdk)

add_library(tw_recorder_rig STATIC rig.c)
target_link_libraries(tw_recorder_rig PUBLIC tw_service_rig)
add_dependencies(tw_recorder_rig recorder_actor tracewire)

tw_add_test(drop_ins.c LINK tw_recorder_rig THREADED)
tw_add_test(flight.c LINK tw_recorder_rig)
tw_add_test(mishaps.c LINK tw_recorder_rig)
tw_add_test(owned.c LINK tw_recorder_rig)

add_executable(durable_count count.c)
target_link_libraries(durable_count PRIVATE tw_sdk)

add_library(tw_durable_rig STATIC rig.c)
target_link_libraries(tw_durable_rig PUBLIC tw_cli_rig)
add_dependencies(tw_durable_rig durable_count)

foreach(test IN ITEMS damage kills rotation)
  tw_add_test(${test}.c LINK tw_durable_rig)
endforeach()
tw_add_test(restart.c LINK tw_durable_rig THREADED)
tw_add_test(handover.c LINK tw_durable_rig tw_consumer)
tw_add_test(journal.c LINK tw_service)

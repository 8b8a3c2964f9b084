add_executable(hostile_count count.c)
target_link_libraries(hostile_count PRIVATE tw_sdk Threads::Threads)

add_library(tw_hostile_rig STATIC rig.c vandal.c)
target_link_libraries(tw_hostile_rig PUBLIC tw_cli_rig tw_service_rig)
add_dependencies(tw_hostile_rig hostile_count)

foreach(test IN ITEMS neighbours shares)
  tw_add_test(${test}.c LINK tw_hostile_rig)
endforeach()

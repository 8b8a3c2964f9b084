add_library(tw_fleet STATIC incident.c selector.c)
target_link_libraries(tw_fleet PUBLIC tw_common tw_consumer PkgConfig::nats Threads::Threads)

add_subdirectory(bus)
add_subdirectory(transfer)
add_subdirectory(agent)
add_subdirectory(operator)

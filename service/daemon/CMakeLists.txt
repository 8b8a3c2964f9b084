add_executable(tracewired flags.c main.c)
target_link_libraries(tracewired PRIVATE tw_service)
install(TARGETS tracewired)

add_executable(tracewired config_folder.c drop_ins.c flags.c main.c sockets.c)
target_link_libraries(tracewired PRIVATE tw_service tw_config)
install(TARGETS tracewired)

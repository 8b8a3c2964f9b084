target_sources(tracewire PRIVATE command.c request.c)
target_link_libraries(tracewire PRIVATE tw_export tw_flame tw_report)

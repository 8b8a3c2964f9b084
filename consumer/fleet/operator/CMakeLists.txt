target_sources(tw_fleet PRIVATE collect.c history.c operator.c roll.c roster.c)
target_link_libraries(tw_fleet PUBLIC tw_merge)

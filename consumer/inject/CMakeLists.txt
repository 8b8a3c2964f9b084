add_library(tw_inject STATIC inject.c)
target_link_libraries(tw_inject PUBLIC tw_common)

tw_add_test(conversation.c SOURCES stand_in.c LINK tw_sources_rig THREADED)

tw_add_test(conversation.c SOURCES stand_in.c LINK tw_sources_rig THREADED)
tw_add_test(outage.c SOURCES rig.c LINK tw_sources_rig THREADED)
tw_add_test(processes.c SOURCES rig.c LINK tw_sources_rig)

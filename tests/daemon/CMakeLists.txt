tw_add_test(limits.c LINK tw_service_rig)
tw_add_test(startup.c LINK tw_service_rig)

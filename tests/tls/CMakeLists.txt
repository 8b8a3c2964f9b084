add_library(tw_tls_rig STATIC rig.c)
target_link_libraries(tw_tls_rig PUBLIC tw_tls tw_test_support)

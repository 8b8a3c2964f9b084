add_library(tw_links_rig STATIC proxy.c rig.c)
target_link_libraries(tw_links_rig PUBLIC tw_cli_rig tw_tls_rig)

foreach(test IN ITEMS downloads recordings)
  tw_add_test(${test}.c LINK tw_links_rig)
endforeach()
tw_add_test(library.c LINK tw_links_rig tw_consumer)
tw_add_test(silence.c LINK tw_service)

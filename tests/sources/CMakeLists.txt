add_library(tw_sources_rig STATIC rig.c)
target_link_libraries(tw_sources_rig PUBLIC tw_service_rig tw_sdk_rig tw_sdk)

tw_add_test(backends.c LINK tw_sources_rig tw_embed THREADED)
tw_add_test(interceptors.c LINK tw_sources_rig THREADED)
tw_add_test(lifecycle.c LINK tw_sources_rig THREADED)
tw_add_test(packets.c LINK tw_sources_rig THREADED)
tw_add_test(startup.c LINK tw_sources_rig THREADED)

target_compile_definitions(sources_lifecycle PRIVATE TW_SANITIZE="${TRACEWIRE_SANITIZE}")

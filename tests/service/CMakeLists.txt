add_library(tw_service_rig STATIC rig/consumer.c rig/link.c rig/message.c rig/producer.c
            rig/scenario.c)
target_link_libraries(tw_service_rig PUBLIC tw_config tw_test_support)

tw_add_test(bad_clients.c LINK tw_service_rig)
tw_add_test(chunks.c LINK tw_service_rig)
tw_add_test(crowd.c LINK tw_service_rig)
tw_add_test(embed.c LINK tw_service_rig tw_embed THREADED)

foreach(topic clones configs flushes lifecycle packets queries sources triggers)
  tw_add_test(sessions/${topic}.c LINK tw_service_rig)
endforeach()
tw_add_test(sessions/files.c LINK tw_service_rig PkgConfig::zlib PkgConfig::zstd)

target_sources(tw_probes PRIVATE expression.c images.c maps.c rule.c spaces.c unwinder.c walk.c)
target_link_libraries(tw_probes PUBLIC PkgConfig::libdw)

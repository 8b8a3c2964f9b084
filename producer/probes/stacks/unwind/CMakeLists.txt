target_sources(tw_probes PRIVATE cfi/expression.c cfi/rule.c
                                 images.c maps.c spaces.c unwinder.c walk.c)
target_link_libraries(tw_probes PUBLIC PkgConfig::libdw)

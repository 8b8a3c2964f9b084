target_sources(tw_probes PRIVATE direct.c events.c sampler.c tasks.c)

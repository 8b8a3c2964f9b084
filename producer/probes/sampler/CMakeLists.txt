target_sources(tw_probes PRIVATE direct.c events.c filter.c sampler.c tasks.c)

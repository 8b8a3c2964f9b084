target_sources(tw_probes PRIVATE filter.c notices.c resolver.c threads.c)

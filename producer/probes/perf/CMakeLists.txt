target_sources(tw_probes PRIVATE)

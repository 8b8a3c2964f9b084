target_sources(tw_common PRIVATE)

target_sources(tw_service PRIVATE)

target_sources(tw_service PRIVATE audit.c policy.c quota.c)

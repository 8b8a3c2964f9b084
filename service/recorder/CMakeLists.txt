target_sources(tw_service PRIVATE
  errand.c
  owned_config.c
  ../sessions/flight.c
)

target_sources(tw_service PRIVATE
  clocks.c
  machines.c
  peer.c
  roster.c
)

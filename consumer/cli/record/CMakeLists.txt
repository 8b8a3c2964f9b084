target_sources(tracewire PRIVATE companions.c loop.c transfer.c)

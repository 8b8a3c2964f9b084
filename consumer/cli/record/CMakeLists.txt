target_sources(tracewire PRIVATE transfer.c)

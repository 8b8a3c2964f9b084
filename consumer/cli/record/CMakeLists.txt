target_sources(tracewire PRIVATE)

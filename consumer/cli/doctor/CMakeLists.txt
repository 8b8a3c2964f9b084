target_sources(tracewire PRIVATE command.c finding.c kernel.c service.c)

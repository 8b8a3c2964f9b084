target_sources(tw_probes PRIVATE scan.c symbols.c tracefs.c)

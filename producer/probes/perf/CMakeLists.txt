target_sources(tw_probes PRIVATE counter.c event.c record.c refusal.c rings.c)

target_sources(tw_probes PRIVATE dictionary.c last_stacks.c pen.c scribe.c tally.c)

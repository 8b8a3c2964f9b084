target_sources(tw_probes PRIVATE cpu.c every_thread.c off_cpu.c peek.c wait.c)

tw_add_test(chromium.c)
tw_add_test(conformance.c)
tw_add_test(perfetto_cli.c)

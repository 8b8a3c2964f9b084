tw_add_test(chromium.c LINK tw_export_checks)
set_tests_properties(interop_chromium PROPERTIES RUN_SERIAL ON) # its ring needs timely clears
tw_add_test(conformance.c)
tw_add_test(perfetto_cli.c)

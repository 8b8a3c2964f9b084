tw_add_test(summary.c)

# These programs are built only when a row of tests/bench/run needs them.
add_subdirectory(events)
add_subdirectory(programs)
add_subdirectory(service)
add_subdirectory(traces)

add_subdirectory(client)
add_subdirectory(trace)
add_subdirectory(report)
add_subdirectory(cli)

add_executable(console_program program.c)
target_link_libraries(console_program PRIVATE tw_sdk Threads::Threads)

tw_add_test(lines.c THREADED)
add_dependencies(console_lines console_program tracewire)

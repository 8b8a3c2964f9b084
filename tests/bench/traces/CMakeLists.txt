add_executable(bench-slices EXCLUDE_FROM_ALL slices.c)
target_link_libraries(bench-slices PRIVATE tw_sdk)

add_executable(bench-usage EXCLUDE_FROM_ALL usage.c)
target_link_libraries(bench-usage PRIVATE tw_common)

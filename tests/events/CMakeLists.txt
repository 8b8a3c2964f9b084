add_executable(events-scenes scenes.c)
target_link_libraries(events-scenes PRIVATE tw_sdk tw_common Threads::Threads)

# Not THREADED: ThreadSanitizer refuses the thread that a forked child starts.
tw_add_test(details.c LINK tw_sdk_rig)
add_dependencies(events_details events-scenes)
tw_add_test(nesting.c LINK tw_consumer tw_sdk)
add_dependencies(events_nesting tracewire)
tw_add_test(traceparent.c LINK tw_sdk)

target_compile_definitions(events_details PRIVATE TW_SANITIZE="${TRACEWIRE_SANITIZE}")

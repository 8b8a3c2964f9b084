tw_add_test(broken_service.c LINK tw_consumer)
tw_add_test(session.c LINK tw_consumer tw_sdk THREADED)

# The manual's example, built as it stands there.
set(page ${PROJECT_SOURCE_DIR}/docs/consumer-library.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} manual)
string(REGEX MATCH "```c\n([^`]*)```" example "${manual}")
set(example "${CMAKE_MATCH_1}")
file(CONFIGURE OUTPUT example.c CONTENT "@example@" @ONLY)
add_executable(client_example ${CMAKE_CURRENT_BINARY_DIR}/example.c)
target_link_libraries(client_example PRIVATE tw_consumer)
add_dependencies(client_session client_example)
add_dependencies(client_broken_service tracewire)

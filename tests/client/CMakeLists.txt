tw_add_test(broken_service.c LINK tw_consumer)
foreach(test control.c durable.c handover.c session.c)
  tw_add_test(${test} SOURCES fixture.c LINK tw_consumer tw_sdk THREADED)
endforeach()

add_executable(client_recorder recorder.c)
target_link_libraries(client_recorder PRIVATE tw_consumer tw_sdk)
tw_add_test(in_process.c SOURCES fixture.c LINK tw_consumer tw_sdk THREADED)
add_dependencies(client_in_process client_recorder tracewire)

tw_add_test(categories.c LINK tw_sdk)
add_dependencies(client_categories tracewire)

# The manual's example, built as it stands there.
set(page ${PROJECT_SOURCE_DIR}/docs/sdk/consumer-library.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} manual)
string(REGEX MATCH "```c\n([^`]*)```" example "${manual}")
set(example "${CMAKE_MATCH_1}")
file(CONFIGURE OUTPUT example.c CONTENT "@example@" @ONLY)
add_executable(client_example ${CMAKE_CURRENT_BINARY_DIR}/example.c)
target_link_libraries(client_example PRIVATE tw_consumer)
add_dependencies(client_session client_example)
add_dependencies(client_broken_service tracewire)

# A sanitized library loads only into a sanitized program.
set(sanitize "")
if(TRACEWIRE_SANITIZE)
  set(sanitize -fsanitize=${TRACEWIRE_SANITIZE})
endif()
tw_add_test(install.c)
add_dependencies(client_install tw_consumer tracewired)
target_compile_definitions(client_install PRIVATE
  TW_CMAKE="${CMAKE_COMMAND}" TW_EXAMPLE="${CMAKE_CURRENT_BINARY_DIR}/example.c"
  TW_SANITIZE="${sanitize}")

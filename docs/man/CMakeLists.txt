# The pages are made by running the programs, which a cross build cannot do. Nor can one with
# ThreadSanitizer, whose programs may need address randomisation turned off.
if(CMAKE_CROSSCOMPILING OR TRACEWIRE_SANITIZE STREQUAL "thread")
  return()
endif()

set(pages ${PROJECT_BINARY_DIR}/share/man/man1)
add_custom_command(OUTPUT ${pages}/tracewire.1
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${pages}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/generate $<TARGET_FILE_DIR:tracewire> ${pages}
  DEPENDS generate page.awk tracewire.roff tracewire tracewired tracewire-probes
  COMMENT "Making the man pages"
  VERBATIM)
add_custom_target(tracewire_man ALL DEPENDS ${pages}/tracewire.1)
install(DIRECTORY ${pages} TYPE MAN)

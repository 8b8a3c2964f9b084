if(NOT TRACEWIRE_FLEET)
  target_sources(tracewire PRIVATE absent.c)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c support/*.c)
list(FILTER sources EXCLUDE REGEX "/absent\\.c$")
target_sources(tracewire PRIVATE ${sources})
target_link_libraries(tracewire PRIVATE tw_fleet)

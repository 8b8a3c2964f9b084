# The agent goes into programs that know nothing of sanitizers.
add_compile_options(-fno-sanitize=all)
add_link_options(-fno-sanitize=all)

# The sources of `target`, for compiling once more.
function(tw_sources_of target out)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

add_library(tw_agent SHARED
  door.c
  entry.c
  orphan.c
  sampling/capture.c
  sampling/mappings.c
  sampling/packets.c
  sampling/sampler.c
  sampling/self.c
  sampling/signals.c
  sampling/threads.c
  source.c)
set(map ${CMAKE_CURRENT_SOURCE_DIR}/agent.map)
set_target_properties(tw_agent PROPERTIES OUTPUT_NAME tracewire-agent LINK_DEPENDS ${map})
tw_add_private_sdk(tw_agent)
target_link_libraries(tw_agent PRIVATE Threads::Threads)
# As for the SDK: never unloaded, and no signal handler runs the dynamic linker.
target_link_options(tw_agent PRIVATE LINKER:--version-script=${map} LINKER:--no-undefined
  LINKER:-z,nodelete LINKER:-z,now)
install(TARGETS tw_agent)

if(TRACEWIRE_SANITIZE)
  tw_sources_of(tw_common common)
  tw_sources_of(tw_proto proto)
  add_library(tw_agent_common STATIC ${common} ${proto})
  target_include_directories(tw_agent_common SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
  target_compile_definitions(tw_agent_common PUBLIC
    $<TARGET_PROPERTY:tw_proto,INTERFACE_COMPILE_DEFINITIONS>)
  target_link_libraries(tw_agent_common PUBLIC nanopb::protobuf-nanopb-static)
  add_dependencies(tw_agent_common tw_proto)
  target_link_libraries(tw_agent PRIVATE tw_agent_common)
else()
  target_link_libraries(tw_agent PRIVATE tw_common)
endif()

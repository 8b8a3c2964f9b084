set(sources
  api.c
  runtime.c
  attach/door.c
  attach/profiler.c
  console/console.c
  console/format.c
  console/output.c
  console/sequence.c
  custom/data_source.c
  custom/fields.c
  custom/packet.c
  guest/clock.c
  guest/descriptor.c
  guest/doorbell.c
  guest/identity.c
  guest/lock.c
  link/arbiter.c
  link/connection.c
  link/writer.c
  source/backend.c
  source/commands.c
  source/interceptor.c
  source/protocol.c
  source/registry.c
  source/source.c
  source/thread.c
  track/detail.c
  track/event.c
  track/gaps.c
  track/names.c
  track/preamble.c
  track/stream.c
  track/traceparent.c
  track/track_source.c
  track/vocabulary/selection.c
  track/vocabulary/symbols.c)

tw_add_public_library(tw_sdk
  NAME tracewire
  DESCRIPTION "Low-overhead trace points for C and C++"
  HEADER ../include/tracewire.h
  MAP tracewire.map
  SOURCES ${sources}
  LINK tw_common Threads::Threads)
install(DIRECTORY ../include/tracewire TYPE INCLUDE)

# The library stays loaded, since its thread and the call sites of other modules point into it.
# It binds its imports at load time, so that a signal handler never runs the dynamic linker.
target_link_options(tw_sdk PRIVATE LINKER:-z,nodelete LINKER:-z,now)

# Every program carries this code, and no event passes through it unless it is to be printed.
set_source_files_properties(api.c runtime.c attach/door.c attach/profiler.c
  console/console.c console/format.c console/output.c console/sequence.c
  guest/descriptor.c guest/identity.c link/connection.c
  source/backend.c source/commands.c source/interceptor.c source/protocol.c source/registry.c
  track/names.c track/vocabulary/selection.c track/track_source.c track/traceparent.c
  PROPERTIES COMPILE_OPTIONS -Os)

# Compiles a copy of the SDK into `target`, for a library that must not share its host's. That copy
# never opens the attach server and reads no TRACEWIRE_ variable. It needs what tw_common has.
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(TW_SDK_SOURCES ${sources} CACHE INTERNAL "")
function(tw_add_private_sdk target)
  target_sources(${target} PRIVATE ${TW_SDK_SOURCES})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/producer/include)
  target_compile_definitions(${target} PRIVATE TW_SDK_PRIVATE)
endfunction()

find_program(NANOPB_GENERATOR nanopb_generator.py REQUIRED)

set(schemas
  perfetto/config/data_source_config
  perfetto/config/trace_config
  perfetto/consumer_port
  perfetto/data_source_descriptor
  perfetto/ipc
  perfetto/producer_port
  perfetto/relay_port
  perfetto/service_packets
  perfetto/service_state
  perfetto/trace_stats
  tracewire/catalog
  tracewire/config
  tracewire/counters
  tracewire/fleet
  tracewire/fleet_ledger
  tracewire/owned
  tracewire/ports
  tracewire/samples
  tracewire/saved
  tracewire/saved_triggers
  tracewire/summary
)

set(generated_root ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_root})
list(TRANSFORM schemas REPLACE "(.+)" "proto/\\1.proto" OUTPUT_VARIABLE inputs)
list(TRANSFORM inputs PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE input_paths)
list(TRANSFORM schemas REPLACE "(.+)" "${generated_root}/proto/\\1.pb.c" OUTPUT_VARIABLE sources)
list(TRANSFORM schemas REPLACE "(.+)" "${generated_root}/proto/\\1.pb.h" OUTPUT_VARIABLE headers)
add_custom_command(OUTPUT ${sources} ${headers}
  COMMAND ${NANOPB_GENERATOR} -q -I . -f proto/nanopb.options -D ${generated_root} ${inputs}
  DEPENDS ${input_paths} nanopb.options
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Generating nanopb messages")

add_library(tw_proto STATIC fields.c ${sources})
target_include_directories(tw_proto SYSTEM PUBLIC ${generated_root})
# Must match how the prebuilt nanopb was compiled: with malloc, without 32-bit field numbers.
target_compile_definitions(tw_proto PUBLIC PB_ENABLE_MALLOC)
target_link_libraries(tw_proto PUBLIC nanopb::protobuf-nanopb-static)

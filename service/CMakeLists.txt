add_library(tw_service STATIC
  buffers/buffer.c
  buffers/cut.c
  buffers/mapping.c
  buffers/packet.c
  buffers/read.c
  buffers/record.c
  buffers/recover.c
  buffers/ring.c
  buffers/sequence.c
  buffers/shares/holders.c
  buffers/shares/shares.c
  buffers/store.c
  clients/attach.c
  clients/consumer.c
  clients/producer.c
  clients/resume.c
  config/history.c
  config/pattern.c
  config/plan.c
  config/rules.c
  loop/loop.c
  loop/worker.c
  output/compress.c
  output/file.c
  output/journal.c
  output/machine.c
  output/pump.c
  output/tally.c
  recorder/errand.c
  recorder/owned_config.c
  recovery/recovery.c
  recovery/restore.c
  service.c
  sessions/admission.c
  sessions/boost.c
  sessions/broker.c
  sessions/flush.c
  sessions/inspect.c
  sessions/intake.c
  sessions/keeping/absence.c
  sessions/keeping/chronicle.c
  sessions/keeping/files.c
  sessions/keeping/grace.c
  sessions/keeping/rotation.c
  sessions/keeping/save.c
  sessions/keeping/storing.c
  sessions/lifecycle.c
  sessions/members.c
  sessions/readback.c
  sessions/setup.c
  sessions/snapshots/clone.c
  sessions/snapshots/flight.c
  sessions/snapshots/triggers.c
  sessions/throttle.c
  sessions/turning.c
  shm/memory.c
  state/value.c
  state/vault.c
  transport/calls.c
  transport/connection.c
  transport/listener.c
  transport/ports/catalog_calls.c
  transport/ports/consumer_port.c
  transport/ports/gate.c
  transport/ports/named_calls.c
  transport/ports/producer_port.c
  transport/ports/stream_calls.c
  transport/ports/trace_frames.c
)
target_link_libraries(tw_service PUBLIC tw_common PkgConfig::libuv
  PkgConfig::zlib PkgConfig::zstd Threads::Threads)

add_subdirectory(access)
add_subdirectory(catalog)
add_subdirectory(relay)
add_subdirectory(remote)
add_subdirectory(daemon)

tw_add_public_library(tw_embed NAME tracewire-embed
  DESCRIPTION "The tracewire service on a thread"
  HEADER include/tracewire-embed.h MAP embed/exports.map
  SOURCES embed/embed.c LINK tw_service)

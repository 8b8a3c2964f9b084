tw_add_public_library(tw_consumer
  NAME tracewire-consumer
  HEADER ../include/tracewire-consumer.h
  MAP exports.map
  DESCRIPTION "Records traces from tracewired or Perfetto's traced"
  SOURCES consumer.c events.c handover.c in_process.c link.c operation.c query.c read.c
    record_self.c session.c
  LINK tw_common tw_config tw_embed tw_sdk
)

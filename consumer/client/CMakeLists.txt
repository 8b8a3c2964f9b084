tw_add_public_library(tw_consumer
  NAME tracewire-consumer
  HEADER ../include/tracewire-consumer.h
  MAP exports.map
  DESCRIPTION "Records traces from tracewired or Perfetto's traced"
  SOURCES consumer.c link.c operation.c query.c read.c session.c
  LINK tw_common tw_config $<TARGET_NAME_IF_EXISTS:tw_embed>
)
target_compile_definitions(tw_consumer PRIVATE TW_HAS_EMBED=$<TARGET_EXISTS:tw_embed>)

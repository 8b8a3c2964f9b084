tw_add_public_library(tw_consumer
  NAME tracewire-consumer
  HEADER ../include/tracewire-consumer.h
  MAP exports.map
  DESCRIPTION "Records traces from tracewired or Perfetto's traced"
  SOURCES
    consumer.c
    in_process.c
    link.c
    operation.c
    operations/attach.c
    operations/catalog.c
    operations/clone.c
    operations/download.c
    operations/events.c
    operations/handover.c
    operations/named.c
    operations/query.c
    operations/read.c
    operations/session.c
    operations/triggers.c
    record_self.c
    remote/remote.c
    remote/ssh.c
    remote/tcp.c
  LINK tw_common tw_config tw_embed tw_sdk tw_tls PkgConfig::nettle
)

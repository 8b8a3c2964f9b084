# libnats needs libcrypto anyway.
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET GLOBAL libcrypto)

target_sources(tw_fleet PRIVATE
  bus.c
  dial/dial.c
  dial/nkey.c
  jetstream/api.c
  jetstream/clock.c
  jetstream/record.c
  jetstream/streams.c
  names.c
)
target_link_libraries(tw_fleet PRIVATE PkgConfig::crypto PkgConfig::jansson)

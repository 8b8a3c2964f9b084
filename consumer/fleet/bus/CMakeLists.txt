# libnats needs libcrypto anyway.
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET GLOBAL libcrypto)

target_sources(tw_fleet PRIVATE api.c bus.c clock.c dial.c names.c nkey.c record.c streams.c)
target_link_libraries(tw_fleet PRIVATE PkgConfig::crypto PkgConfig::jansson)

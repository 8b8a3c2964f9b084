target_sources(tw_fleet PRIVATE checkpoint.c chunk.c download.c spool.c upload.c)
target_link_libraries(tw_fleet PRIVATE PkgConfig::zstd)

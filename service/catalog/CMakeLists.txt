target_sources(tw_service PRIVATE catalog.c schema.c store.c)
target_link_libraries(tw_service PUBLIC PkgConfig::sqlite3)

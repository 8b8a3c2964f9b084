target_sources(tw_service PRIVATE
  catalog.c
  db/audit.c
  db/queries.c
  db/retention.c
  db/schema.c
  db/sql.c
  db/store.c
  db/updates.c
  download.c
  files.c
  requests.c
  strays.c
)
target_link_libraries(tw_service PUBLIC PkgConfig::sqlite3 PkgConfig::nettle)

add_executable(tracewire-example client.c server.c worker.c)
target_link_libraries(tracewire-example PRIVATE
  tw_sdk PkgConfig::libuv PkgConfig::sqlite3 Threads::Threads)

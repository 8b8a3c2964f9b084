target_sources(tw_common PRIVATE client.c server.c target.c wire.c)

# Every program that links the SDK carries these, and few ever run them.
set_source_files_properties(server.c wire.c TARGET_DIRECTORY tw_common
  PROPERTIES COMPILE_OPTIONS -Os)

add_library(tw_trace STATIC
  model/alignment.c model/clocks.c model/model.c model/table.c
  packets/records.c packets/samples.c packets/sequence.c
  kernel/atrace.c kernel/bundle.c kernel/kernel.c kernel/timeline.c
  slices/filter.c slices/slices.c
  scratch/database.c scratch/scratch.c
  reader.c)
target_link_libraries(tw_trace PUBLIC tw_common PkgConfig::sqlite3
  PRIVATE PkgConfig::zlib PkgConfig::zstd)

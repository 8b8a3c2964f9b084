add_library(tw_trace STATIC
  alignment.c clocks.c filter.c kernel.c model.c reader.c records.c samples.c sequence.c
  slices.c table.c timeline.c)
target_link_libraries(tw_trace PUBLIC tw_common PRIVATE PkgConfig::zlib PkgConfig::zstd)

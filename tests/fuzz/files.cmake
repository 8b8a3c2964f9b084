# What the command line reads from files and from a fleet.
add_library(tw_fuzz_files STATIC files/sketch.c files/streams.c files/traces.c)
target_link_libraries(tw_fuzz_files PUBLIC tw_common PkgConfig::jansson
  PRIVATE PkgConfig::zlib PkgConfig::zstd)

tw_add_fuzzer(config MUTATIONS 2000 LINK tw_fuzz_files tw_config)
tw_add_fuzzer(sample_plan MUTATIONS 2000 LINK tw_fuzz_files)
tw_add_fuzzer(report LINK tw_fuzz_files tw_report)
tw_add_fuzzer(export MUTATIONS 100 LINK tw_fuzz_files tw_export tw_flame)
tw_add_fuzzer(merge MUTATIONS 100 LINK tw_fuzz_files tw_merge)
if(TRACEWIRE_FLEET)
  tw_add_fuzzer(fleet MUTATIONS 2000 LINK tw_fuzz_files tw_fleet PkgConfig::zstd)
endif()

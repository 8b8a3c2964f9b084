add_library(tw_trace_builder STATIC builder.c)
target_link_libraries(tw_trace_builder PUBLIC tw_test_support PkgConfig::zlib PkgConfig::zstd)

tw_add_test(files.c LINK tw_trace_builder tw_report)
tw_add_test(kernel.c LINK tw_trace_builder)
tw_add_test(losses.c LINK tw_trace_builder tw_report)
tw_add_test(slices.c LINK tw_trace_builder)

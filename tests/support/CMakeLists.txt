add_library(tw_test_support STATIC daemon.c perfetto.c process.c report.c test.c)
target_compile_definitions(tw_test_support PUBLIC
  TW_BUILD_DIR="${PROJECT_BINARY_DIR}" TW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tw_test_support PUBLIC tw_common PkgConfig::check PkgConfig::jansson Threads::Threads)

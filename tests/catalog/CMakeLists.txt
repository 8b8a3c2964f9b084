add_library(tw_catalog_rig STATIC rig.c)
target_link_libraries(tw_catalog_rig PUBLIC tw_service_rig tw_embed PkgConfig::sqlite3)
target_compile_definitions(tw_catalog_rig PUBLIC FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

foreach(topic faults retention sessions traces)
  tw_add_test(${topic}.c LINK tw_catalog_rig THREADED)
endforeach()
tw_add_test(library.c LINK tw_service PkgConfig::sqlite3 THREADED)

add_executable(catalog_bench bench.c)
target_link_libraries(catalog_bench PRIVATE tw_catalog_rig)

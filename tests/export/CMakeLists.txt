add_library(tw_export_checks STATIC checks.c)
target_link_libraries(tw_export_checks PUBLIC tw_trace_builder PkgConfig::sqlite3)

tw_add_test(contents.c LINK tw_export_checks)
tw_add_test(files.c LINK tw_export_checks)

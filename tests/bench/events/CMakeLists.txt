add_executable(bench-tracewire EXCLUDE_FROM_ALL harness.c tracewire_loops.c)
target_link_libraries(bench-tracewire PRIVATE tw_sdk Threads::Threads)

pkg_check_modules(lttng IMPORTED_TARGET lttng-ust)
if(lttng_FOUND)
  add_executable(bench-lttng EXCLUDE_FROM_ALL harness.c lttng_loops.c)
  target_link_libraries(bench-lttng PRIVATE PkgConfig::lttng Threads::Threads ${CMAKE_DL_LIBS})
endif()

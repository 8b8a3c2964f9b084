# Built only on request; see docs/performance.md.
add_executable(bench-cpu EXCLUDE_FROM_ALL system/cpu.c)
target_link_libraries(bench-cpu PRIVATE tw_common)

add_executable(bench-tracewire EXCLUDE_FROM_ALL events/harness.c events/tracewire_loops.c)
target_link_libraries(bench-tracewire PRIVATE tw_sdk Threads::Threads)

add_executable(bench-buffer EXCLUDE_FROM_ALL buffer.c)
target_link_libraries(bench-buffer PRIVATE tw_service)

pkg_check_modules(lttng IMPORTED_TARGET lttng-ust)
if(lttng_FOUND)
  add_executable(bench-lttng EXCLUDE_FROM_ALL events/harness.c events/lttng_loops.c)
  target_link_libraries(bench-lttng PRIVATE PkgConfig::lttng Threads::Threads ${CMAKE_DL_LIBS})
endif()

include(probes.cmake)

if(TRACEWIRE_TLS)
  add_executable(bench-remote EXCLUDE_FROM_ALL remote.c)
  target_link_libraries(bench-remote PRIVATE tw_consumer tw_sdk tw_common PkgConfig::openssl)
endif()

if(TRACEWIRE_FLEET)
  add_executable(bench-fleet EXCLUDE_FROM_ALL fleet.c)
  target_link_libraries(bench-fleet PRIVATE tw_fleet tw_sdk)
endif()

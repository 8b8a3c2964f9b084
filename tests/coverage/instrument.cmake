# Included after project() by tests/run --coverage: instruments the product for gcov.

# Processes share their counters, and gcov works most counts out from a few, so none may be lost.
set(TW_COVERAGE_OPTIONS --coverage -fprofile-update=atomic -fprofile-abs-path -Og
  -Wno-maybe-uninitialized)

add_library(tw_coverage STATIC ${CMAKE_CURRENT_LIST_DIR}/counters.c)
set_target_properties(tw_coverage PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(tw_coverage PRIVATE _GNU_SOURCE)
target_link_libraries(tw_coverage PRIVATE gcov)
target_link_options(tw_coverage INTERFACE LINKER:--wrap=__gcov_init
  LINKER:-T,${CMAKE_CURRENT_LIST_DIR}/counters.ld)

add_compile_options(${TW_COVERAGE_OPTIONS})
link_libraries($<BUILD_INTERFACE:tw_coverage>)

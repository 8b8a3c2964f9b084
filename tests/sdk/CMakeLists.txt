add_executable(sdk-workload workload.c)
target_link_libraries(sdk-workload PRIVATE tw_sdk tw_common Threads::Threads)

add_library(tw_sdk_rig STATIC rig.c)
target_link_libraries(tw_sdk_rig PUBLIC tw_test_support)
add_dependencies(tw_sdk_rig sdk-workload)

tw_add_test(encode.c LINK tw_sdk)
tw_add_test(header.c LINK tw_sdk_rig)
tw_add_test(loss.c LINK tw_sdk_rig THREADED)
tw_add_test(selection.c SOURCES ${PROJECT_SOURCE_DIR}/producer/sdk/track/vocabulary/selection.c)
tw_add_test(sessions.c LINK tw_sdk_rig tw_sdk THREADED)
tw_add_test(survival.c LINK tw_sdk_rig)

target_compile_definitions(sdk_header PRIVATE TW_SANITIZE="${TRACEWIRE_SANITIZE}")

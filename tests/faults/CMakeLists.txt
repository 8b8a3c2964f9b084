# It stands in front of the sanitizers' runtime, and so cannot use it.
add_library(faults_injector MODULE injector/calls.c injector/injector.c)
target_compile_definitions(faults_injector PRIVATE TW_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_compile_options(faults_injector PRIVATE -fno-sanitize=all)
target_link_options(faults_injector PRIVATE -fno-sanitize=all)
set_target_properties(faults_injector PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_executable(faults_host host.c)
target_link_libraries(faults_host PRIVATE tw_consumer tw_sdk)

add_library(tw_faults_sweep STATIC sweep.c)
target_compile_definitions(tw_faults_sweep PRIVATE TW_INJECTOR="$<TARGET_FILE:faults_injector>")
target_link_libraries(tw_faults_sweep PUBLIC tw_test_support)
add_dependencies(tw_faults_sweep faults_host faults_injector tracewire tracewired)

tw_add_test(commands.c LINK tw_faults_sweep)
tw_add_test(crowds.c LINK tw_faults_sweep)
tw_add_test(libraries.c LINK tw_faults_sweep)
tw_add_test(daemon.c LINK tw_faults_sweep tw_consumer)

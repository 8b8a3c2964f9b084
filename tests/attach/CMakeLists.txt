add_executable(attach-target target.c)
target_link_libraries(attach-target PRIVATE tw_sdk)

foreach(colour IN ITEMS red green)
  add_library(attach-${colour} MODULE profiler.c)
  target_include_directories(attach-${colour} PRIVATE ${PROJECT_SOURCE_DIR}/producer/include)
  target_compile_definitions(attach-${colour} PRIVATE COLOUR="${colour}")
  set_target_properties(attach-${colour} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

add_library(tw_attach_rig STATIC rig.c)
target_link_libraries(tw_attach_rig PUBLIC tw_test_support tw_common)
target_include_directories(tw_attach_rig PUBLIC ${PROJECT_SOURCE_DIR}/producer/include)
target_compile_definitions(tw_attach_rig PUBLIC
  RED="$<TARGET_FILE:attach-red>" GREEN="$<TARGET_FILE:attach-green>"
  NO_PROFILER="$<TARGET_FILE:tw_sdk>")
add_dependencies(tw_attach_rig attach-target attach-red attach-green tracewired)

tw_add_test(lifetime.c LINK tw_attach_rig tw_consumer THREADED)
tw_add_test(refusals.c LINK tw_attach_rig)

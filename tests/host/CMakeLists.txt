add_library(tw_host_probe STATIC programs/probe.c)
target_link_libraries(tw_host_probe PUBLIC tw_common Threads::Threads)

add_executable(host-program programs/main.c programs/daemon.c programs/forks.c programs/load.c
  programs/plugins.c programs/signals.c)
target_link_libraries(host-program PRIVATE tw_sdk tw_host_probe ${CMAKE_DL_LIBS})

# It reaches the SDK only through a plugin.
add_executable(host-loader programs/loader.c)
target_link_libraries(host-loader PRIVATE tw_host_probe ${CMAKE_DL_LIBS})

target_compile_definitions(tw_host_probe PRIVATE TW_PLUGIN_DIR="${CMAKE_CURRENT_BINARY_DIR}")
foreach(colour red green blue)
  add_library(host-${colour} MODULE programs/plugin.c)
  target_compile_definitions(host-${colour} PRIVATE COLOUR="${colour}")
  target_link_libraries(host-${colour} PRIVATE tw_sdk)
  set_target_properties(host-${colour} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} PREFIX "")
  add_dependencies(tw_host_probe host-${colour})
endforeach()

add_library(tw_host_stage STATIC stage.c)
target_link_libraries(tw_host_stage PUBLIC tw_sdk_rig)
target_compile_definitions(tw_host_stage PRIVATE TW_SANITIZE="${TRACEWIRE_SANITIZE}")
add_dependencies(tw_host_stage host-program host-loader)

tw_add_test(forking.c LINK tw_host_stage)
tw_add_test(load.c LINK tw_host_stage THREADED)
tw_add_test(namespaces.c LINK tw_host_stage)
tw_add_test(plugins.c LINK tw_host_stage)
tw_add_test(signals.c LINK tw_host_stage)

# A sanitizer adds code, libraries and symbols of its own.
if(NOT TRACEWIRE_SANITIZE)
  tw_add_test(library.c)
  target_compile_definitions(host_library PRIVATE TW_LIBRARY="$<TARGET_FILE:tw_sdk>")
  add_dependencies(host_library tw_sdk)
endif()

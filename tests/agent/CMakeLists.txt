if(NOT TRACEWIRE_PROFILER)
  return()
endif()

add_executable(agent_host host.c)
add_library(agent_plugin MODULE plugin.c)
set_target_properties(agent_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(name IN ITEMS agent_host agent_plugin)
  target_compile_options(${name} PRIVATE -O2 -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all -pthread)
endforeach()
target_compile_definitions(agent_host PRIVATE PLUGIN="$<TARGET_FILE:agent_plugin>")
target_link_libraries(agent_host PRIVATE ${CMAKE_DL_LIBS})

tw_add_test(preloaded.c LINK tw_common)
target_compile_definitions(agent_preloaded PRIVATE AGENT="$<TARGET_FILE:tw_agent>")
add_dependencies(agent_preloaded agent_host agent_plugin tw_agent tracewire tracewired)
# The agent samples at the kernel's tick, so its weights are only as good as the machine is quiet.
set_tests_properties(agent_preloaded PROPERTIES RUN_SERIAL ON)

add_executable(cli_emit emit.c)
target_link_libraries(cli_emit PRIVATE tw_sdk)

add_library(tw_cli_rig STATIC rig.c)
target_link_libraries(tw_cli_rig PUBLIC tw_test_support PkgConfig::jansson)
add_dependencies(tw_cli_rig cli_emit tracewire)

foreach(test IN ITEMS catalog command config daemon flags gaps output owned probes resume system triggers usage)
  tw_add_test(${test}.c LINK tw_cli_rig)
endforeach()

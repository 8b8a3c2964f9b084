add_library(tw_procfs_rig STATIC rig.c)
target_link_libraries(tw_procfs_rig PUBLIC tw_cli_rig tw_probes)
add_dependencies(tw_procfs_rig tracewire-probes)

foreach(test IN ITEMS formats processes program)
  tw_add_test(${test}.c LINK tw_procfs_rig)
endforeach()

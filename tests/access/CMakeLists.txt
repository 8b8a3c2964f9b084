foreach(topic local producers quotas roles)
  tw_add_test(${topic}.c SOURCES rig.c LINK tw_catalog_rig tw_tls_rig)
endforeach()
add_dependencies(access_producers cli_emit)

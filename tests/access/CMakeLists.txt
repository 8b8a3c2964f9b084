foreach(topic local quotas roles)
  tw_add_test(${topic}.c SOURCES rig.c LINK tw_catalog_rig tw_tls_rig)
endforeach()

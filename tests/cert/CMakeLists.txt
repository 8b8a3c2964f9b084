if(TRACEWIRE_TLS)
  tw_add_test(issue.c)
  tw_add_test(revoke.c)
endif()

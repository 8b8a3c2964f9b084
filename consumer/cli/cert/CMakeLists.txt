if(TRACEWIRE_TLS)
  target_sources(tracewire PRIVATE authority.c certificate.c command.c folder.c issue.c
    revocations.c revoke.c show.c)
  target_link_libraries(tracewire PRIVATE tw_tls PkgConfig::openssl)
else()
  target_sources(tracewire PRIVATE absent.c)
endif()

target_sources(tw_service PRIVATE lobby.c handshake.c)
target_link_libraries(tw_service PUBLIC tw_tls)

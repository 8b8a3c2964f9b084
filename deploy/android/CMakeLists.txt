install(FILES tracewire.rc DESTINATION ${CMAKE_INSTALL_DATADIR}/tracewire/android)

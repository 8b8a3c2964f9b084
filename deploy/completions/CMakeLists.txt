# bash-completion loads the file that has the command's name.
foreach(program IN ITEMS tracewire tracewired tracewire-probes)
  install(FILES tracewire.bash RENAME ${program}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()

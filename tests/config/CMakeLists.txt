foreach(file errors.c grammar.c published.c round_trip.c)
  tw_add_test(${file} SOURCES helpers.c LINK tw_config)
endforeach()

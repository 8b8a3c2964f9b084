# Every graph carries the script and the style sheet, so they are compiled in as lists of bytes.
foreach(asset graph.css graph.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
  file(READ ${asset} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
  file(CONFIGURE OUTPUT ${asset}.inc CONTENT "${bytes}\n")
endforeach()

add_library(tw_flame STATIC flame.c folded.c graph.c tree.c)
target_include_directories(tw_flame PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tw_flame PUBLIC tw_trace PRIVATE tw_report)

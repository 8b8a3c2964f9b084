if(NOT TRACEWIRE_PROFILER)
  return()
endif()

add_library(tw_symbols_rig STATIC rig.c)
target_link_libraries(tw_symbols_rig PUBLIC tw_probes tw_test_support)
target_compile_definitions(tw_symbols_rig PRIVATE TW_SUBJECT="${CMAKE_CURRENT_SOURCE_DIR}/subject.c")

# The tests compile it; this only shows it to the linter.
add_library(symbols_subject OBJECT EXCLUDE_FROM_ALL subject.c)

foreach(test IN ITEMS debug_files files jit names)
  tw_add_test(${test}.c LINK tw_symbols_rig)
endforeach()

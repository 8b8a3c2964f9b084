if(NOT TRACEWIRE_PROFILER)
  return()
endif()

# As programs are shipped: optimised, and with no frame pointers. And the same with them.
foreach(name IN ITEMS profile_work profile_framed)
  add_executable(${name} work.c)
  target_compile_options(${name} PRIVATE -O2 -g -fno-sanitize=all -fno-optimize-sibling-calls)
  target_link_options(${name} PRIVATE -fno-sanitize=all -pthread -Wl,--build-id)
endforeach()
target_compile_options(profile_work PRIVATE -fomit-frame-pointer)
target_compile_options(profile_framed PRIVATE -fno-omit-frame-pointer)

add_executable(profile_sliced sliced.c)
target_link_libraries(profile_sliced PRIVATE tw_sdk)

add_library(tw_profile_rig STATIC rig.c)
target_link_libraries(tw_profile_rig PUBLIC tw_cli_rig)
add_dependencies(tw_profile_rig profile_work profile_framed profile_sliced tracewired)

foreach(test IN ITEMS accuracy command names peers)
  tw_add_test(${test}.c LINK tw_profile_rig)
endforeach()

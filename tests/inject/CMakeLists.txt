add_executable(inject_driver driver.c)
target_link_libraries(inject_driver PRIVATE tw_inject)

tw_add_test(messages.c LINK tw_inject)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

add_executable(inject_busy busy.c)
add_executable(inject_blocked blocked.c)
add_executable(inject_static bare.c)
add_executable(inject_i386 bare.c)
add_library(inject_library MODULE library.c)
set(fixtures inject_busy inject_blocked inject_static inject_i386 inject_library)
foreach(name IN LISTS fixtures)
  target_compile_options(${name} PRIVATE -O2 -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
endforeach()
target_link_libraries(inject_busy PRIVATE m Threads::Threads)
target_link_options(inject_static PRIVATE -nostdlib -static LINKER:--entry=wait_for_ever)
target_link_options(inject_i386 PRIVATE -m32 -nostdlib -static LINKER:--entry=wait_for_ever)
target_compile_options(inject_i386 PRIVATE -m32)
set_target_properties(inject_library PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_library(tw_inject_rig STATIC rig.c)
target_link_libraries(tw_inject_rig PUBLIC tw_test_support)
target_compile_definitions(tw_inject_rig PUBLIC TW_TEST_LIBRARY="$<TARGET_FILE:inject_library>")
add_dependencies(tw_inject_rig inject_driver ${fixtures})

foreach(test IN ITEMS harmless refusals)
  tw_add_test(${test}.c LINK tw_inject_rig)
endforeach()

pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

# Programs that tests start are kept apart from the product's.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

# Coverage is of the product alone.
if(TW_COVERAGE_OPTIONS)
  get_directory_property(options COMPILE_OPTIONS)
  list(REMOVE_ITEM options ${TW_COVERAGE_OPTIONS})
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}" LINK_LIBRARIES "")
endif()

# These start first, so that none of them is left to run alone at the end.
set(slow_tests buffer_model events_details fleet_agent_jobs fleet_commands fleet_scenarios
  fleet_transfer_chunks fleet_transfer_outages host_load sdk_header sdk_loss soak_churn)

# tw_add_test(FILE.c [SOURCES ...] [LINK ...] [THREADED]): one Check program, named after its
# folder and file. THREADED ones also run under ThreadSanitizer.
function(tw_add_test file)
  cmake_parse_arguments(PARSE_ARGV 1 arg "THREADED" "" "SOURCES;LINK")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  cmake_path(GET file STEM stem)
  set(name ${folder}_${stem})
  add_executable(${name} ${file} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINK} tw_test_support)
  add_test(NAME ${name} COMMAND ${name})
  if(name IN_LIST slow_tests)
    set_tests_properties(${name} PROPERTIES COST 1000)
  endif()
  if(arg_THREADED)
    set_tests_properties(${name} PROPERTIES LABELS threaded)
  endif()
endfunction()

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt" "")
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()

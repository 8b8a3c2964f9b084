# How every target of the project is compiled, linked and installed.

# A fixed `lib` lets programs find their libraries relative to themselves, so the tree can move.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries go, under the prefix")
include(GNUInstallDirs)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

# The build tree mirrors the installed one.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 TW_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wformat=2
  $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes> $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>
  -ffunction-sections -fdata-sections -fno-semantic-interposition)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
if(TRACEWIRE_WERROR)
  add_compile_options(-Werror)
endif()
if(TRACEWIRE_SANITIZE)
  add_compile_options(-fsanitize=${TRACEWIRE_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -g1) # their reports need only line numbers
  add_link_options(-fsanitize=${TRACEWIRE_SANITIZE})
endif()

# An installed shared library `lib<name>.so`, with its header and pkg-config file.
# It exports only what the version script MAP lists.
function(tw_add_public_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;HEADER;MAP;DESCRIPTION" "SOURCES;LINK")
  cmake_path(ABSOLUTE_PATH arg_MAP)
  cmake_path(ABSOLUTE_PATH arg_HEADER)
  cmake_path(GET arg_HEADER PARENT_PATH header_folder)

  add_library(${target} SHARED ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${arg_NAME} LINK_DEPENDS ${arg_MAP}
    VERSION ${PROJECT_VERSION} SOVERSION 0)
  target_include_directories(${target} PUBLIC ${header_folder})
  target_link_libraries(${target} PRIVATE ${arg_LINK})
  target_link_options(${target} PRIVATE LINKER:--version-script=${arg_MAP} LINKER:--no-undefined)

  file(RELATIVE_PATH up_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in ${arg_NAME}.pc @ONLY)
  install(TARGETS ${target})
  install(FILES ${arg_HEADER} TYPE INCLUDE)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${arg_NAME}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

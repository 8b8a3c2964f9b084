# How every target of the project is compiled and linked.

# A fixed `lib` lets programs find their libraries relative to themselves, so the tree can move.
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries go, under the prefix")
endif()
include(GNUInstallDirs)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

# The build tree mirrors the installed one.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# What a project around this one chose for its own code would break ours: version scripts pick the
# exports, files share the names of their static functions, and the agent is found by its file name.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_compile_options(-fvisibility=default)
  set(CMAKE_C_EXTENSIONS ON)
  set(CMAKE_UNITY_BUILD OFF)
  set(CMAKE_DEBUG_POSTFIX "")
endif()

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 TW_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wformat=2
  $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes> $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>
  -ffunction-sections -fdata-sections -fno-semantic-interposition)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
if(TRACEWIRE_WERROR)
  add_compile_options(-Werror)
endif()
if(TRACEWIRE_FUZZ)
  set(sanitizers address,undefined,fuzzer-no-link)
else()
  set(sanitizers "${TRACEWIRE_SANITIZE}")
endif()
if(sanitizers)
  add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -g1) # their reports need only line numbers
  add_link_options(-fsanitize=${sanitizers})
endif()

# The libraries that users link, and the files by which pkg-config and CMake find them.

# Follows the links of `target`, and appends to three lists of the caller's:
#   archives  the project's static libraries and nanopb, whose code `target` contains
#   siblings  the other public libraries
#   modules   the system's libraries, by their pkg_check_modules() prefixes
function(tw_follow_links target)
  get_target_property(links ${target} LINK_LIBRARIES)
  foreach(link IN LISTS links)
    if(link MATCHES "^PkgConfig::(.+)")
      list(APPEND modules ${CMAKE_MATCH_1})
    elseif(TARGET ${link}_static)
      list(APPEND siblings ${link})
      set(own_archives ${archives})
      tw_follow_links(${link})
      set(archives ${own_archives})
    elseif(TARGET ${link})
      get_target_property(type ${link} TYPE)
      if(type STREQUAL STATIC_LIBRARY)
        list(APPEND archives $<TARGET_FILE:${link}>)
        tw_follow_links(${link})
      endif()
    endif()
  endforeach()
  foreach(name IN ITEMS archives siblings modules)
    list(REMOVE_DUPLICATES ${name})
    set(${name} "${${name}}" PARENT_SCOPE)
  endforeach()
endfunction()

# Links the objects of `target` and what they use of `archives` into one object. Only the names in
# the version script stay global, so none of ours or nanopb's can clash with a host's.
function(tw_prelink object target map archives priority)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${map})
  file(STRINGS ${map} exports REGEX "^ *tw_[a-z0-9_]+;$")
  list(TRANSFORM exports REPLACE "[ ;\\]" "")
  list(TRANSFORM exports PREPEND -Wl,--undefined= OUTPUT_VARIABLE roots)
  list(TRANSFORM exports PREPEND --keep-global-symbol= OUTPUT_VARIABLE globals)

  separate_arguments(flags UNIX_COMMAND "${CMAKE_C_FLAGS}")
  if(CMAKE_C_COMPILER_TARGET)
    list(APPEND flags ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET})
  endif()
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    list(APPEND flags -flinker-output=nolto-rel) # objcopy cannot hide names in bytecode
  endif()

  # Without section groups, the host's linker cannot drop code that a local name points into.
  # The priority gives the order that a shared library has: its constructors run before those of
  # its users, and its destructors after theirs.
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_C_COMPILER} ${flags} -r -nostdlib -o ${object} ${roots} -Wl,--gc-sections
      $<TARGET_OBJECTS:${target}> -Wl,--start-group ${archives} -Wl,--end-group
    COMMAND ${CMAKE_OBJCOPY} ${globals} --remove-section .group ${object}
      --rename-section .init_array=.init_array.00${priority}
      --rename-section .fini_array=.fini_array.00${priority}
    DEPENDS ${target} $<TARGET_OBJECTS:${target}> ${archives} ${map}
    COMMENT "Prelinking ${object}"
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# lib<NAME>.so and lib<NAME>.a with their header and pkg-config file, known to CMake as
# tracewire::<NAME> and tracewire::<NAME>-static. Both export only what the version script MAP lists.
function(tw_add_public_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;HEADER;MAP;DESCRIPTION" "SOURCES;LINK")
  cmake_path(ABSOLUTE_PATH arg_MAP)
  cmake_path(ABSOLUTE_PATH arg_HEADER)
  cmake_path(GET arg_HEADER PARENT_PATH header_folder)

  add_library(${target} SHARED ${arg_SOURCES})
  add_library(tracewire::${arg_NAME} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${arg_NAME} EXPORT_NAME ${arg_NAME}
    LINK_DEPENDS ${arg_MAP} VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    INSTALL_RPATH $ORIGIN)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${header_folder}>)
  target_link_libraries(${target} PRIVATE ${arg_LINK})
  target_link_options(${target} PRIVATE LINKER:--version-script=${arg_MAP} LINKER:--no-undefined)

  foreach(name IN ITEMS archives siblings modules static_flags)
    set(${name} "")
  endforeach()
  tw_follow_links(${target})
  list(LENGTH siblings n_siblings)
  math(EXPR priority "101 + ${n_siblings}")
  tw_prelink(${arg_NAME}.o ${target} ${arg_MAP} "${archives}" ${priority})

  set(static ${target}_static)
  add_library(${static} STATIC ${CMAKE_CURRENT_BINARY_DIR}/${arg_NAME}.o)
  add_library(tracewire::${arg_NAME}-static ALIAS ${static})
  set_target_properties(${static} PROPERTIES OUTPUT_NAME ${arg_NAME} EXPORT_NAME ${arg_NAME}-static
    LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  target_include_directories(${static} INTERFACE $<BUILD_INTERFACE:${header_folder}>)
  foreach(sibling IN LISTS siblings)
    get_target_property(sibling_name ${sibling} OUTPUT_NAME)
    target_link_libraries(${static} INTERFACE ${sibling}_static)
    list(APPEND static_flags -l${sibling_name})
  endforeach()
  list(TRANSFORM CMAKE_C_IMPLICIT_LINK_DIRECTORIES PREPEND -L OUTPUT_VARIABLE default_folders)
  foreach(module IN LISTS modules)
    set(flags ${${module}_LDFLAGS})
    list(REMOVE_ITEM flags ${default_folders})
    target_link_libraries(${static} INTERFACE ${flags})
    list(APPEND static_flags ${${module}_STATIC_LDFLAGS})
  endforeach()
  target_link_libraries(${static} INTERFACE -pthread ${CMAKE_DL_LIBS})
  pkg_check_modules(libuv_archive QUIET libuv-static) # where it is libuv_a.a, as in Debian 12
  if(libuv_archive_FOUND)
    list(TRANSFORM static_flags REPLACE "^-luv$" "${libuv_archive_STATIC_LDFLAGS}")
  endif()
  list(REMOVE_ITEM static_flags ${default_folders})
  list(JOIN static_flags " " static_flags)

  set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH pc_to_prefix ${pc_folder} ${CMAKE_INSTALL_PREFIX}/)
  file(RELATIVE_PATH prefix_to_lib ${CMAKE_INSTALL_PREFIX}/ ${CMAKE_INSTALL_FULL_LIBDIR})
  file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX}/ ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in ${arg_NAME}.pc @ONLY)

  install(TARGETS ${target} ${static} EXPORT tracewire
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES ${arg_HEADER} TYPE INCLUDE)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${arg_NAME}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# What find_package(tracewire) reads.
function(tw_install_cmake_package)
  include(CMakePackageConfigHelpers)
  set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/tracewire)
  set(version_file ${PROJECT_BINARY_DIR}/packaging/tracewireConfigVersion.cmake)
  write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
  install(EXPORT tracewire NAMESPACE tracewire:: FILE tracewireTargets.cmake DESTINATION ${folder})
  install(FILES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tracewireConfig.cmake ${version_file}
    DESTINATION ${folder})
endfunction()

pkg_check_modules(libtraceevent REQUIRED IMPORTED_TARGET GLOBAL libtraceevent)

# One line SYSCALL(name) for each number that the system's headers define.
execute_process(
  COMMAND ${CMAKE_C_COMPILER} -E -dM -include sys/syscall.h -x c /dev/null
  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "#define SYS_[a-z0-9_]+" syscalls "${macros}")
list(TRANSFORM syscalls REPLACE "#define SYS_(.+)" "SYSCALL(\\1)")
list(SORT syscalls)
list(JOIN syscalls "\n" syscalls)
file(CONFIGURE OUTPUT syscall_names.inc CONTENT "${syscalls}\n")

target_sources(tw_probes PRIVATE
  bundle/addresses.c bundle/bundle.c bundle/columns.c bundle/event.c
  format/formats.c format/typed.c
  decoder.c print_filter.c syscalls.c tasks.c)
target_include_directories(tw_probes PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tw_probes PRIVATE PkgConfig::libtraceevent PkgConfig::nettle)

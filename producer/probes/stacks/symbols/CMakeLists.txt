find_library(TRACEWIRE_LIBIBERTY iberty REQUIRED)
pkg_check_modules(symbol_libraries REQUIRED IMPORTED_TARGET GLOBAL libelf zlib)
target_link_libraries(tw_probes PUBLIC PkgConfig::libdw PkgConfig::symbol_libraries
                                       ${TRACEWIRE_LIBIBERTY} ${CMAKE_DL_LIBS})
target_sources(tw_probes PRIVATE elf/debug_file.c elf/elf_file.c elf/functions.c elf/image.c
                                 demangle.c jit.c locate.c module.c table.c)

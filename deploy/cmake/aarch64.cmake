# A toolchain file for Debian's aarch64 cross compiler. TRACEWIRE_SYSROOT is a folder that
# aarch64-sysroot has filled.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TRACEWIRE_SYSROOT)
if(NOT IS_ABSOLUTE "${TRACEWIRE_SYSROOT}" OR NOT IS_DIRECTORY "${TRACEWIRE_SYSROOT}/usr")
  message(FATAL_ERROR "Run deploy/cmake/aarch64-sysroot FOLDER, and pass the folder's full path "
    "as -DTRACEWIRE_SYSROOT=FOLDER")
endif()

set(CMAKE_FIND_ROOT_PATH ${TRACEWIRE_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES
  ${TRACEWIRE_SYSROOT}/usr/include ${TRACEWIRE_SYSROOT}/usr/include/aarch64-linux-gnu)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${TRACEWIRE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${TRACEWIRE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)

set(tw_target_libraries
  ${TRACEWIRE_SYSROOT}/usr/lib/aarch64-linux-gnu:${TRACEWIRE_SYSROOT}/lib/aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${tw_target_libraries})
set(CMAKE_CROSSCOMPILING_EMULATOR
  qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=${tw_target_libraries})

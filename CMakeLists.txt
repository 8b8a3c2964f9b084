cmake_minimum_required(VERSION 3.22)
project(tracewire VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Low-overhead tracing that speaks Perfetto's protocol")

option(BUILD_TESTING "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TRACEWIRE_PROFILER "Build the sampler into the probes; it needs libdw" ON)
option(TRACEWIRE_WERROR "Treat compiler warnings as errors" OFF)
set(TRACEWIRE_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(deploy/cmake/targets.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(nanopb CONFIG REQUIRED)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(sqlite3 REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(nettle REQUIRED IMPORTED_TARGET nettle)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(service)
add_subdirectory(producer)
add_subdirectory(consumer)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

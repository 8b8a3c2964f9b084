# A user's project. It fetches tracewire from REPOSITORY, or else finds an installed one.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
include(CTest) # turns on BUILD_TESTING, which must not bring in tracewire's tests

# Common settings, which a subproject inherits.
set(BUILD_SHARED_LIBS ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_UNITY_BUILD ON)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(tracewire GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(tracewire)
  if(CMAKE_BUILD_TYPE OR TARGET tw_test_support)
    message(FATAL_ERROR "tracewire has set this project's build type, or added its own tests")
  endif()
else()
  find_package(tracewire 0.1 REQUIRED)
endif()

add_compile_options(-Wall -Wextra -Werror)
foreach(kind IN ITEMS "" -static)
  add_executable(app${kind} app.c namesakes.c)
  target_link_libraries(app${kind} PRIVATE tracewire::tracewire${kind})
  add_executable(self${kind} self.c namesakes.c)
  target_link_libraries(self${kind} PRIVATE
    tracewire::tracewire-consumer${kind} tracewire::tracewire${kind})
endforeach()

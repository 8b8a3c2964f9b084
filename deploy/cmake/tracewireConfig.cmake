include(${CMAKE_CURRENT_LIST_DIR}/tracewireTargets.cmake)

# The test captures its own registers, by their x86-64 names.
if(TRACEWIRE_PROFILER AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  tw_add_test(filter.c LINK tw_probes)
  add_dependencies(resolve_filter tracewire-probes)
endif()

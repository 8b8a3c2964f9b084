if(NOT TRACEWIRE_PROFILER)
  return()
endif()

tw_add_test(decisions.c SOURCES fake_sampler.c LINK tw_probes)

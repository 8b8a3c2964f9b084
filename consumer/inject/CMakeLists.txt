add_library(tw_inject STATIC facts.c inject.c refusal.c)
target_link_libraries(tw_inject PUBLIC tw_common Threads::Threads)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(tw_inject PRIVATE image.c seccomp.c
    x86_64/frame.c x86_64/loader.c x86_64/safe_point.c x86_64/search.c x86_64/thread.c)
  target_compile_definitions(tw_inject PRIVATE TW_CAN_INJECT)
endif()

add_library(tw_bench_clients STATIC EXCLUDE_FROM_ALL
            clients/consumer.c clients/link.c clients/producer.c)
target_link_libraries(tw_bench_clients PUBLIC tw_config tw_common)

foreach(program latency record)
  add_executable(bench-${program} EXCLUDE_FROM_ALL ${program}.c)
  target_link_libraries(bench-${program} PRIVATE tw_bench_clients Threads::Threads)
endforeach()

add_executable(bench-idle EXCLUDE_FROM_ALL idle.c)
target_link_libraries(bench-idle PRIVATE tw_sdk)

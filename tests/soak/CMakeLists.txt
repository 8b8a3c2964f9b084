add_executable(soak-producer producer.c)
target_link_libraries(soak-producer PRIVATE tw_sdk Threads::Threads)

tw_add_test(churn.c SOURCES footprint.c lane.c LINK tw_consumer)
add_dependencies(soak_churn soak-producer tracewire tracewired)
target_compile_definitions(soak_churn PRIVATE TW_SANITIZE="${TRACEWIRE_SANITIZE}")

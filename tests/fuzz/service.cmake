add_library(tw_fuzz_service STATIC service/calls.c service/chunks.c service/intake.c
            service/stage.c)
target_link_libraries(tw_fuzz_service PUBLIC tw_service tw_config)

tw_add_fuzzer(buffer_recovery MUTATIONS 600 LINK tw_fuzz_service)
tw_add_fuzzer(frames MUTATIONS 200 LINK tw_fuzz_service)
tw_add_fuzzer(ledger MUTATIONS 600 LINK tw_fuzz_service)
tw_add_fuzzer(packet_check MUTATIONS 5000 LINK tw_fuzz_service)
tw_add_fuzzer(rpc_sequences MUTATIONS 80 LINK tw_fuzz_service)
tw_add_fuzzer(shared_memory MUTATIONS 600 LINK tw_fuzz_service)

# What producers read from the kernel and from their peers.
if(TRACEWIRE_FUZZ)
  # Clang leaves the sanitizers of a shared library for the program to supply.
  target_link_options(tw_sdk PRIVATE LINKER:-z,undefs)
endif()

tw_add_fuzzer(attach_replies LINK Threads::Threads)
tw_add_fuzzer(attach_requests)
tw_add_fuzzer(sdk_commands MUTATIONS 100 LINK tw_sdk)

tw_add_fuzzer(ftrace_pages LINK tw_probes)
target_link_options(fuzz_ftrace_pages PRIVATE
  LINKER:--wrap=tw_packet_begin,--wrap=tw_packet_varint,--wrap=tw_packet_bytes,--wrap=tw_packet_end)

if(TRACEWIRE_PROFILER)
  tw_add_fuzzer(perf_records MUTATIONS 3000 LINK tw_probes)
  tw_add_fuzzer(raw_samples LINK tw_probes)
  target_link_options(fuzz_raw_samples PRIVATE LINKER:--wrap=tw_locate_in,--wrap=tw_locate_mapped)
endif()

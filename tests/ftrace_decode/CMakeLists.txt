# The rig takes the place of the four SDK calls that the decoder makes, to keep or refuse packets.
add_library(tw_decode_rig STATIC kernel.c recording.c)
target_link_libraries(tw_decode_rig PUBLIC tw_probes tw_test_support)
target_link_options(tw_decode_rig INTERFACE
  LINKER:--wrap=tw_packet_begin,--wrap=tw_packet_varint,--wrap=tw_packet_bytes,--wrap=tw_packet_end)

foreach(test addresses events pages sessions)
  tw_add_test(${test}.c LINK tw_decode_rig)
endforeach()

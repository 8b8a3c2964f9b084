if(TRACEWIRE_HTTP)
  tw_add_test(offer.c)
endif()

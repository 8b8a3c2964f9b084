tw_add_test(base.c)
tw_add_test(sampling.c)
tw_add_test(wire.c)

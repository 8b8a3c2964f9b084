tw_add_test(scripts.c)

tw_add_test(shop.c)

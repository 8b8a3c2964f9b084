tw_add_test(model.c LINK tw_service)
tw_add_test(shares.c LINK tw_service)

tw_add_test(model.c LINK tw_service)

# tests/shipping/run compiles these; this only shows them to the linter.
add_library(shipping_user OBJECT EXCLUDE_FROM_ALL user/app.c user/namesakes.c user/self.c)
target_link_libraries(shipping_user PRIVATE tw_consumer tw_sdk)

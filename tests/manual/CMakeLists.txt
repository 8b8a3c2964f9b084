foreach(test IN ITEMS examples help links)
  tw_add_test(${test}.c SOURCES page.c)
  add_dependencies(manual_${test} tracewire tracewired)
endforeach()
add_dependencies(manual_examples tw_sdk tw_consumer)
target_compile_definitions(manual_examples PRIVATE
  TW_SANITIZE="$<$<BOOL:${TRACEWIRE_SANITIZE}>:-fsanitize=${TRACEWIRE_SANITIZE}>")

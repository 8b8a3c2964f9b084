tw_add_test(scripts.c)

# A sanitized library loads only into a sanitized program.
set(compiler ${CMAKE_C_COMPILER})
if(TRACEWIRE_SANITIZE)
  string(APPEND compiler " -fsanitize=${TRACEWIRE_SANITIZE}")
endif()
tw_add_test(install.c)
target_compile_definitions(deploy_install PRIVATE
  TW_CMAKE="${CMAKE_COMMAND}" TW_COMPILER="${compiler}")

# Apart from tw_common, so that the SDK never links the schema's tables.
find_program(PROTOC protoc REQUIRED)

file(GLOB_RECURSE schemas CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/perfetto/config/*.proto
  ${PROJECT_SOURCE_DIR}/proto/tracewire/config.proto ${PROJECT_SOURCE_DIR}/proto/tracewire/sampler.proto)
set(descriptors ${CMAKE_CURRENT_BINARY_DIR}/schema.descriptors)
set(tables ${PROJECT_BINARY_DIR}/generated/config_schema.c)

# nanopb's generator needs Python's protobuf module too, so its interpreter is known to have it.
file(STRINGS ${NANOPB_GENERATOR} shebang LIMIT_COUNT 1)
string(REGEX REPLACE "^#! *" "" python "${shebang}")
separate_arguments(python)

add_custom_command(OUTPUT ${tables} BYPRODUCTS ${descriptors}
  COMMAND ${PROTOC} -I . --include_imports -o ${descriptors}
    proto/perfetto/config/trace_config.proto
  COMMAND ${python} common/config/generate_schema.py ${descriptors} ${tables}
  DEPENDS ${schemas} generate_schema.py
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Generating the config schema's tables")

add_library(tw_config STATIC
  config.c
  lexer.c
  parser.c
  printer.c
  scalar.c
  schema.c
  string_literal.c
  ${tables}
)
target_link_libraries(tw_config PUBLIC tw_common)

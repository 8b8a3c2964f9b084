"""Turns protoc's descriptor set for TraceConfig into the C tables that schema.h declares.

Usage: generate_schema.py DESCRIPTORS OUTPUT
"""

import sys
from pathlib import Path
from typing import Dict, List

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

ROOT = "perfetto.TraceConfig"
UNDECLARED = "perfetto.UndeclaredBlock"

# A type that is missing here stops the build, since the parser could not encode it.
TYPES: Dict[int, str] = {
    FieldDescriptor.TYPE_BOOL: "BOOL",
    FieldDescriptor.TYPE_INT32: "INT32",
    FieldDescriptor.TYPE_INT64: "INT64",
    FieldDescriptor.TYPE_UINT32: "UINT32",
    FieldDescriptor.TYPE_UINT64: "UINT64",
    FieldDescriptor.TYPE_DOUBLE: "DOUBLE",
    FieldDescriptor.TYPE_STRING: "STRING",
    FieldDescriptor.TYPE_BYTES: "BYTES",
    FieldDescriptor.TYPE_ENUM: "ENUM",
    FieldDescriptor.TYPE_MESSAGE: "MESSAGE",
}


class Tables:
    """C definitions by symbol, each after those that it points to."""

    def __init__(self) -> None:
        self.definitions: Dict[str, str] = {}

    def define(self, full_name: str, kind: str, row_kind: str, rows: List[str]) -> str:
        symbol = full_name.replace(".", "_")
        body = "".join(f"    {row},\n" for row in rows)
        array = f"(const struct {row_kind}[]){{\n{body}}}" if rows else "NULL"
        self.definitions[symbol] = f"static const struct {kind} {symbol} = {{{len(rows)}, {array}}};"
        return symbol

    def add_enum(self, enum: EnumDescriptor) -> str:
        rows = [f'{{"{value.name}", {value.number}}}' for value in enum.values]
        return self.define(enum.full_name, "tw_schema_enum", "tw_schema_constant", rows)

    def add_message(self, message: Descriptor) -> str:
        """Never returns from a message that contains itself, so nesting has a bound."""
        rows = [self.row(field) for field in sorted(message.fields, key=lambda each: each.number)]
        return self.define(message.full_name, "tw_schema_message", "tw_schema_field", rows)

    def row(self, field: FieldDescriptor) -> str:
        is_undeclared = field.message_type and field.message_type.full_name == UNDECLARED
        kind = "UNDECLARED" if is_undeclared else TYPES[field.type]
        members = [f'.name = "{field.name}"', f".number = {field.number}",
                   f".type = TW_SCHEMA_{kind}"]
        if field.label == FieldDescriptor.LABEL_REPEATED:
            members.append(".is_repeated = true")
        if field.containing_oneof:
            members.append(f".oneof = {field.containing_oneof.index + 1}")
        if kind == "MESSAGE":
            members.append(f".message = &{self.add_message(field.message_type)}")
        if kind == "ENUM":
            members.append(f".enumeration = &{self.add_enum(field.enum_type)}")
        return "{" + ", ".join(members) + "}"


def main(descriptors: Path, output: Path) -> None:
    pool = DescriptorPool()
    for file in FileDescriptorSet.FromString(descriptors.read_bytes()).file:
        pool.AddSerializedFile(file.SerializeToString())
    tables = Tables()
    root = tables.add_message(pool.FindMessageTypeByName(ROOT))
    output.write_text("\n\n".join([
        "/* Generated from proto/perfetto/config by generate_schema.py. */",
        '#include "common/config/schema.h"',
        *tables.definitions.values(),
        f"const struct tw_schema_message *const tw_schema_trace_config = &{root};\n",
    ]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

"""JSON Schemas of the public messages, for clients in other languages."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from topics.messages import Annotation, DeadLetter, Item, Prediction, Receipt

_INPUTS: dict[str, Any] = {"items": Item | list[Item], "annotations": Annotation}
_OUTPUTS: dict[str, Any] = {
    "predictions": Prediction,
    "labels": Receipt,
    "dead-letters": DeadLetter,
}


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _WithoutNulls(_Plain):
    """A generator for our outputs, which leave out a field that would be null."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def json_schemas() -> dict[str, dict[str, Any]]:
    """Return each public topic's schema, by its name without the prefix.

    Limits in bytes cannot be expressed in them.
    """
    return {
        name: {"$schema": generator.schema_dialect}
        | TypeAdapter(kind).json_schema(schema_generator=generator)
        for kinds, generator in ((_INPUTS, _Plain), (_OUTPUTS, _WithoutNulls))
        for name, kind in kinds.items()
    }


def write_schemas(folder: Path) -> list[Path]:
    """Write each schema to a file in the folder, and return the files."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {folder / f"{name}.schema.json": schema for name, schema in json_schemas().items()}
    for file, schema in files.items():
        file.write_text(json.dumps(schema, indent=2) + "\n")
    return list(files)

"""Turns the OpenAPI document into tables, so that the reference page needs no script."""

import json
from typing import Any, NamedTuple

Schema = dict[str, Any]


class TypePart(NamedTuple):
    """A piece of the name of a type, such as "list of ". A model's name links to its table."""

    text: str
    is_model: bool = False


class FieldRow(NamedTuple):
    """A parameter of an endpoint, or a field of a model."""

    name: str
    kinds: list[TypePart]
    is_required: bool
    default: str
    description: str


def kinds_of(schema: Schema) -> list[TypePart]:
    if "$ref" in schema:
        return [TypePart(schema["$ref"].rpartition("/")[2], is_model=True)]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [kind for each in choices for kind in (TypePart(" or "), *kinds_of(each))][1:]
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return [TypePart(" or ".join(map(json.dumps, values)))]
    if schema.get("type") == "array":
        return [TypePart("list of "), *kinds_of(schema.get("items", {}))]
    return [TypePart(str(schema.get("format") or schema.get("type") or "any JSON"))]


def _entry(name: str, schema: Schema, is_required: bool) -> FieldRow:
    has_default = schema.get("default") not in (None, "", [], {})
    default = json.dumps(schema["default"]) if has_default else ""
    return FieldRow(name, kinds_of(schema), is_required, default, schema.get("description", ""))


def _content(holder: Schema) -> list[TypePart]:
    content = holder.get("content", {})
    if list(content) == ["application/json"]:
        return kinds_of(content["application/json"]["schema"])
    return [TypePart(" or ".join(content))] if content else []


def sections(document: Schema) -> dict[str, list[Schema]]:
    by_tag: dict[str, list[Schema]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            parameters = [p for p in operation["parameters"] if p["in"] != "path"]
            replies = operation["responses"].items()
            by_tag.setdefault(operation.get("tags", ["Other"])[0], []).append(
                operation
                | {
                    "method": method.upper(),
                    "path": path,
                    "entries": [_entry(p["name"], p["schema"], p["required"]) for p in parameters],
                    "body": _content(operation.get("requestBody", {})),
                    "replies": [(code, _content(r)) for code, r in replies if str(code)[0] == "2"],
                }
            )
    return by_tag


def models(document: Schema) -> list[tuple[str, list[TypePart], list[FieldRow]]]:
    used = json.dumps(document)
    return [
        (name, kinds_of(model), _fields(model))
        for name, model in sorted(document["components"]["schemas"].items())
        if f'/{name}"' in used
    ]


def _fields(model: Schema) -> list[FieldRow]:
    required = model.get("required", ())
    return [
        _entry(key, field, key in required) for key, field in model.get("properties", {}).items()
    ]

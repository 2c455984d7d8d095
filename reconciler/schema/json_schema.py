"""The schema is made from the models that `validate` uses, so the two know the same fields."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from reconciler.core.labels import API_VERSION, GROUP
from reconciler.core.objects import Manifest
from reconciler.repository.reading.entries import OUR_KINDS
from reconciler.routers import REF_KINDS
from reconciler.schema import spellings
from reconciler.schema.descriptions import describe
from reconciler.spec import pod_template

_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_POD = "k8s."
_POD_SCALARS: dict[str, Manifest] = {
    "any": {},
    "text": {"type": "string"},
    "flag": spellings.FLAG,
    "integer": spellings.BY_READER["_whole"],
    "port": {"type": ["integer", "string"]},
    "quantity": {"type": ["number", "string"]},
}


def _ref(name: str) -> Manifest:
    return {"$ref": f"#/definitions/{name}"}


def json_schema() -> Manifest:
    """Draft 7, which every editor reads. A document of another API group passes as it is."""
    _, found = models_json_schema(
        [(model, "validation") for model in OUR_KINDS.values()],
        ref_template="#/definitions/{model}",
        schema_generator=_AsWritten,
    )
    definitions = found["$defs"]
    for model, field, name in (
        ("ServiceBody", "template", f"{_POD}PodTemplateSpec"),
        ("Role", "template", f"{_POD}PodTemplateSpec"),
        ("ServiceBody", "overrides", "Policy"),
    ):
        body = definitions[model]["properties"]
        body[field] = {"allOf": [_ref(name)], "description": body[field]["description"]}
    definitions["RouteRef"]["properties"]["kind"] |= spellings.keyword(list(REF_KINDS))
    kinds = [
        {"if": _has("kind", {"const": kind}), "then": _ref(model.__name__)}
        for kind, model in OUR_KINDS.items()
    ]
    head = {"apiVersion": {"const": API_VERSION}, "kind": {"enum": list(OUR_KINDS)}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"Documents of {API_VERSION}",
        "properties": {"apiVersion": {"examples": [API_VERSION]}},
        "if": _has("apiVersion", {"type": "string", "pattern": f"^{GROUP}/"}),
        "then": {"required": ["kind"], "properties": head, "allOf": kinds},
        "definitions": definitions | {_POD + name: _pod_type(name) for name in pod_template.FIELDS},
    }


def _has(field: str, schema: Manifest) -> Manifest:
    return {"type": "object", "required": [field], "properties": {field: schema}}


def _or_null(schema: Manifest) -> Manifest:
    """A null is the same as no field."""
    if "type" not in schema or "const" in schema:
        return {"allOf": [schema]} if "$ref" in schema else dict(schema)
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return schema | {"type": list(dict.fromkeys([*types, "null"]))}


class _AsWritten(GenerateJsonSchema):
    """Pydantic describes what a value becomes. An editor sees what it was."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        reader = schema["function"]["function"]
        if choices := getattr(reader, "args", None):  # of `one_of`
            return spellings.keyword(*choices)
        inner = self.generate_inner(schema["schema"])
        if reader.__name__ == "_spelt_out":
            return {"anyOf": [spellings.FLAG, inner]}
        if reader.__name__ == "_from_a_word":
            return inner | spellings.keyword(["activator", "pods"]) | {"type": ["string", "object"]}
        if spelling := spellings.BY_READER.get(reader.__name__):
            return spelling | {key: inner[key] for key in inner.keys() & _BOUNDS.values()}
        return inner

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        return dict(spellings.BY_READER.get(schema["function"]["function"].__name__, {}))

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return dict(spellings.FLAG)

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return super().float_schema(schema) | spellings.NUMBER

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return _or_null(self.generate_inner(schema["schema"]))

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        found = super().model_schema(schema)
        found.pop("title", None)
        found.pop("description", None)  # a docstring is for contributors
        for name, field in found["properties"].items():
            field = {"allOf": [field]} if "$ref" in field else field
            for word in field.keys() & _BOUNDS:
                bound = field.pop(word)  # a duration's is in seconds, which no editor can check
                field.setdefault(_BOUNDS[word], bound)
            found["properties"][name] = field | {"description": describe(schema["cls"], name)}
        return _or_null(found)


def _pod_type(name: str) -> Manifest:
    """Other fields are allowed, since a cluster may be newer than we are."""
    fields = pod_template.FIELDS[name]
    found = {
        "type": ["object", "null"],
        "properties": {key: _pod_shape(shape.rstrip("!")) for key, shape in fields.items()},
    }
    required = [key for key, shape in fields.items() if shape.endswith("!")]
    return found | ({"required": required} if required else {})


def _pod_shape(shape: str) -> Manifest:
    if shape.startswith("["):
        return {"type": ["array", "null"], "items": _pod_shape(shape[1:-1])}
    if shape.startswith("{"):
        return {"type": ["object", "null"], "additionalProperties": _pod_shape(shape[1:-1])}
    return _or_null(_POD_SCALARS[shape]) if shape in _POD_SCALARS else _ref(_POD + shape)

"""The reference of each kind's fields, made from the JSON Schema that editors use.

Each mapping gets one table, under the first path at which it appears. Other fields of the same
shape link to it.
"""

import re

from reconciler.schema.json_schema import json_schema
from tests.docs.pages import table

# The schema lists every spelling of a value, so its advice names the type best.
BY_ADVICE = {
    "Write true or false.": "boolean",
    "Write a whole number.": "integer",
    "Write a number.": "number",
    "Write 30s, 10m or 1h30m.": "duration",
    "Write 2, or 10%.": "count or percentage",
    "Write a whole percentage, such as 10%.": "percentage",
    "Write a number or a percentage, such as 70%.": "percentage",
}
POD_TEMPLATE = "k8s.PodTemplateSpec"


def document_reference():
    """The tables of fields, by the name of each kind's page."""
    schema = json_schema()
    models = schema["definitions"]
    specs = {
        _page(each["if"]["properties"]["kind"]["const"]): _model(
            models[_model(each["then"])]["properties"]["spec"]
        )
        for each in schema["then"]["allOf"]
    }
    places = {model: (page, "spec") for page, model in specs.items()}
    for model in specs.values():
        _place_children(model, models, places)
    return {
        page: "\n\n".join(
            f"### `{path}`\n\n{_fields(models[model], page, places)}"
            for model, (its_page, path) in places.items()
            if its_page == page
        )
        for page in specs
    }


def _page(kind):
    return re.sub(r"(?<=.)([A-Z])", r"-\1", kind).lower() + ".md"


def _model(field):
    """The name of the mapping that a field holds, alone or in a list."""
    if "$ref" in field:
        return field["$ref"].rpartition("/")[2]
    if _is_by_name(field):
        return _model(field["additionalProperties"])
    inner = [field["items"]] if "items" in field else field.get("allOf", field.get("anyOf", []))
    return next(filter(None, map(_model, inner)), None)


def _is_by_name(field):
    return isinstance(values := field.get("additionalProperties"), dict) and bool(_model(values))


def _place_children(model, models, places):
    page, path = places[model]
    for name, field in models[model]["properties"].items():
        child = _model(field)
        if child not in (None, POD_TEMPLATE, *places):
            each = "[]" if "items" in field else ".NAME" if _is_by_name(field) else ""
            places[child] = page, f"{path}.{name}{each}"
            _place_children(child, models, places)


def _fields(model, page, places):
    def row(name, field):
        required = " (required)" if name in model.get("required", ()) else ""
        meaning = re.sub(r"\{\{.*?\}\}", r"`\g<0>`", field["description"])
        return f"`{name}`", _type(field, page, places) + required, meaning

    return table(["Field", "Type", "Meaning"], (row(*x) for x in model["properties"].items()))


def _type(field, page, places):
    if "items" in field:
        return f"list of {_type(field['items'], page, places)}"
    if _is_by_name(field):
        return f"map of {_type(field['additionalProperties'], page, places)}"
    if choices := field.get("anyOf", field.get("allOf")):
        return " or ".join(_type(each, page, places) for each in choices)
    if model := _model(field):
        if model == POD_TEMPLATE:
            return "pod template"
        its_page, path = places[model]
        anchor = re.sub(r"\W", "", path).lower()
        return f"[object]({'' if its_page == page else its_page}#{anchor})"
    if words := field.get("examples") or ("const" in field and [field["const"]]):
        return ", ".join(f"`{each}`" for each in words)
    if advice := field.get("patternErrorMessage"):
        return BY_ADVICE[advice]
    types = [field["type"]] if isinstance(field["type"], str) else field["type"]
    if "number" in types and "string" in types:  # a number that is read as text
        return "string"
    return " or ".join(each for each in types if each != "null")

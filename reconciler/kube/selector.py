"""Label selectors, in the text form that the API server takes."""

import re
from collections.abc import Mapping

from reconciler.core.objects import Manifest

_REQUIREMENT = re.compile(
    r"(?P<absent>!?)\s*(?P<label>[\w./-]+)\s*"
    r"(?:(?P<operator>!=|==?|notin|in)\s*(?P<values>\([^)]*\)|[\w.-]*))?"
)
_FORMS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


def as_text(selector: Manifest) -> str:
    """Of a workload's `spec.selector`."""
    equal = (f"{name}={value}" for name, value in (selector.get("matchLabels") or {}).items())
    others = (
        _FORMS[each["operator"]].format(each["key"], ",".join(each.get("values") or ()))
        for each in selector.get("matchExpressions") or ()
    )
    return ",".join([*equal, *others])


def matches(selector: str, labels: Mapping[str, str]) -> bool:
    return all(_holds(requirement, labels) for requirement in _REQUIREMENT.finditer(selector))


def _holds(requirement: re.Match[str], labels: Mapping[str, str]) -> bool:
    value = labels.get(requirement["label"])
    if not requirement["operator"]:
        return (value is None) == bool(requirement["absent"])
    listed = value in [item.strip() for item in requirement["values"].strip("()").split(",")]
    return listed != (requirement["operator"] in ("!=", "notin"))

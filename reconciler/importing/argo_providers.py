"""What the import of an AnalysisTemplate does for providers whose queries are not PromQL."""

import json
import re
from collections.abc import Iterator, Mapping

from reconciler.core.objects import Manifest, dig, mappings
from reconciler.importing.draft import Draft
from reconciler.importing.queries import HASH_LABEL, NEW, NotCarried
from reconciler.spec.tags import fill

_OTHERS = ("datadog", "newRelic", "cloudWatch", "influxdb", "graphite")
_HASH_LABELS = {
    HASH_LABEL: "reconciler_dev_revision",
    "rollouts-pod-template-hash": "reconciler.dev/revision",
}
_ASKS_ABOUT_NO_DATA = re.compile(r"\b(default|len|isNil|isNaN|nil)\b|\?\?")


def credentials_to_move(template: Manifest) -> Iterator[str]:
    """Argo Rollouts kept them beside its controller, and ours cannot see them there."""
    for metric in mappings(dig(template, "spec", "metrics")):
        for kind, options in metric["provider"].items():
            if kind == "cloudWatch" or dig(options, "authentication", "sigv4"):
                yield "signs as the controller; give that Argo Rollouts' AWS role and region"
            elif options and kind in ("datadog", "newRelic", "influxdb"):
                name = options.get("profile") or dig(options, "secretRef", "name") or kind.lower()
                if not (options.get("address") or dig(options, "secretRef", "namespaced")):
                    yield f"needs the Secret {name}; copy it to the controller's namespace"


def follow_revisions(
    metric: Manifest, draft: Draft, values: Mapping[str, str], *, by_hash: bool
) -> None:
    """Renames Argo's label in `metric`. These languages are not parsed, so nothing else changes."""
    for kind in (each for each in _OTHERS if dig(metric, "provider", each)):
        text = before = json.dumps(metric["provider"][kind])
        filled = json.dumps(fill(metric["provider"][kind], values))
        for alias in sorted(draft.aliases) if draft.has_router else ():
            if re.search(rf"(?<![\w-]){re.escape(alias)}(?![\w-])", filled):
                raise NotCarried(f"its {kind} query names {alias}, whose traffic goes to {NEW} now")
        for old, new in _HASH_LABELS.items() if by_hash else ():
            text = text.replace(old, new)
        conditions = f"{metric.get('successCondition')} {metric.get('failureCondition')}"
        if text != before and _ASKS_ABOUT_NO_DATA.search(conditions):
            raise NotCarried(f"it could pass on no data while {kind} lacks the revision's label")
        metric["provider"][kind] = json.loads(text)

"""`adopt`: the running workload that a service takes over."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from reconciler.core.objects import ObjectKey
from reconciler.spec.scalars import Name, one_of
from reconciler.spec.schema import Model
from reconciler.workloads import WORKLOADS


class Workload(Model):
    kind: Annotated[str, one_of(*WORKLOADS)]
    name: Name

    def key(self, namespace: str) -> ObjectKey:
        return WORKLOADS[self.kind].key(namespace, self.name)


class Adopt(Model):
    source: Workload | None = Field(default=None, alias="from")

    def workload(self, service: str, read: ObjectKey | None = None) -> Workload:
        """`read` is what its `workloadRef` names."""
        if read and read.kind != "Deployment":
            return self.source or Workload(kind=read.kind, name=read.name)
        return self.source or Workload(kind="Deployment", name=service)


def _spelt_out(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    if not isinstance(value, dict):
        raise ValueError("must be true or false, or name a workload: {from: {kind, name}}")
    return value


AdoptOrFlag = Annotated[
    Adopt | None, BeforeValidator(_spelt_out, json_schema_input_type=bool | Adopt | None)
]

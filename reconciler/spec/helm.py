"""The HelmChart document: one release of a chart, from the repository or from elsewhere."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from reconciler.core.objects import Manifest
from reconciler.spec.remote_sources import CHART_NAME, EXACT_VERSION, chart_repository
from reconciler.spec.scalars import matching
from reconciler.spec.schema import FieldError, Model, OurDocument

KIND = "HelmChart"
_MAX_RELEASE_NAME = 53  # Helm's

KubeVersion = Annotated[str, matching(r"v?\d+\.\d+(\.\d+)?([-+][\w.+-]+)?", "write it as 1.34.0")]
ApiVersion = Annotated[str, matching(r"\w[\w./-]*", "write it as GROUP/VERSION, or add /KIND")]
ChartName = Annotated[str, matching(CHART_NAME, "give only its name, and the rest in `repository`")]
Version = Annotated[
    str,
    matching(EXACT_VERSION, "name one version, such as 1.2.3; a range changes without a review"),
]
Digest = Annotated[str, matching(r"sha256:[0-9a-f]{64}", "copy it from `reconciler plan`")]


class HelmChart(Model):
    path: str | None = None
    repository: Annotated[str, AfterValidator(chart_repository)] | None = None
    chart: ChartName | None = None
    version: Version | None = None
    digest: Digest | None = None
    values_files: tuple[str, ...] = Field(default=(), max_length=100)
    values: Manifest = Field(default={}, repr=False)
    skip_hooks: StrictBool = False
    kube_version: KubeVersion | None = None
    api_versions: tuple[ApiVersion, ...] = Field(default=(), max_length=100)

    @model_validator(mode="after")
    def _names_one_chart(self) -> Self:
        remote = ("repository", "chart", "version")
        given = [name for name in (*remote, "digest") if getattr(self, name)]
        if self.path is not None and given:
            raise FieldError("is for a chart from elsewhere; remove it, or `path`", given[0])
        if self.path is None and not given:
            raise FieldError("is required, or else `repository`, `chart` and `version`", "path")
        for name in remote:
            if given and name not in given:
                raise FieldError(f"is required with `{given[0]}`", name)
        return self


class HelmChartDocument(OurDocument):
    spec: HelmChart

    @model_validator(mode="after")
    def _names_a_release(self) -> Self:
        if len(self.metadata.name) > _MAX_RELEASE_NAME:
            message = f"a release has a name of at most {_MAX_RELEASE_NAME} characters"
            raise FieldError(message, "metadata", "name")
        return self

"""`reconciler import`: where its objects come from, and where its documents go."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.new_files import write_new
from reconciler.cli.options import KubeOptions, with_groups
from reconciler.cli.output import complain
from reconciler.core.errors import BadInput, Invalid
from reconciler.core.objects import dig
from reconciler.core.text import counted
from reconciler.importing.fields import SourceObject
from reconciler.importing.inventory import source_of
from reconciler.importing.translate import translate
from reconciler.spec.reader import MAX_FILE_BYTES, Document, read_documents

_SUFFIXES = (".yaml", ".yml", ".json")


@with_groups
def import_(
    kube: KubeOptions,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            help="Files or folders, or - for stdin. With none, the cluster's --namespace is read.",
            show_default=False,
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="The namespace to read. With PATH, that of objects which name none.",
        ),
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write files here, not to stdout. None is overwritten."),
    ] = None,
) -> None:
    """Turn workloads, Argo Rollouts and Flagger Canaries into our documents.

    Each Deployment, StatefulSet, DaemonSet, LeaderWorkerSet, Rollout and Canary
    becomes a Service that adopts the running pods, with its ports, routes,
    autoscaler and stages. Whatever is not carried over is listed on stderr,
    with its place and what to do. The cluster is only read, and no Secret is
    copied.
    """
    if paths and (kube.kubeconfig or kube.context):
        raise BadInput("give either PATH or a cluster, not both")
    if paths:
        sources = list(_from_files(paths, namespace or "default"))
    elif namespace:
        from reconciler.cli.importing_cluster import from_cluster

        sources = from_cluster(kube, namespace)
    else:
        raise BadInput("say what to import: files, folders, - for stdin, or --namespace NS")
    imported = translate(sources)
    if not imported.files:
        complain(*imported.notes)
        raise BadInput("found no Deployment or other workload to import")
    if to:
        write_new(to, imported.files)
    else:
        print("---\n".join(f"# {path}\n{text}" for path, text in imported.files.items()), end="")
    complain(*imported.notes)
    where = f" into {counted(len(imported.files), 'file')} in {to.absolute()}" if to else ""
    noted = f"Read the {counted(len(imported.notes), 'note')} above." * bool(imported.notes)
    complain(f"Imported {counted(imported.services, 'service')}{where}. {noted}")
    if imported.handover:
        complain("Once they are pushed, hand over what runs. A status file has the OWNER.")
        complain(*(f"$ {command}" for command in imported.handover))
    if problems := imported.problems():
        complain("Mend these before you commit the documents:")
        raise Invalid(*problems)


def _from_files(paths: list[Path], namespace: str) -> Iterator[SourceObject]:
    files = {os.path.realpath(file): file for path in paths for file in _files_at(path)}
    for document in (each for file in files.values() for each in _documents_in(file)):
        if dig(document.value, "kind") in ("Kustomization", "Component") and str(
            dig(document.value, "apiVersion")
        ).startswith("kustomize.config.k8s.io/"):
            advice = "import what it builds: kubectl kustomize FOLDER | reconciler import -"
            raise Invalid(document.problem(advice))
        if dig(document.value, "apiVersion") or dig(document.value, "kind"):
            yield source_of(document.value, namespace, document)
        else:
            complain(document.problem("skipped: it has neither apiVersion nor kind"))


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "Chart.yaml").exists():
        raise BadInput(f"{path} is a chart; run: helm template NAME {path} | reconciler import -")
    return [
        file
        for entry in sorted(path.glob("[!.]*"))
        if (entry.is_dir() and not entry.is_symlink()) or entry.suffix.lower() in _SUFFIXES
        for file in _files_at(entry)
    ]


def _documents_in(file: Path) -> list[Document]:
    if str(file) == "-":
        return read_documents(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "stdin")
    try:
        with file.open("rb") as stream:
            return read_documents(stream.read(MAX_FILE_BYTES + 1), str(file))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None

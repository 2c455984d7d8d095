"""What a plan says about the charts and bases that a change takes from elsewhere."""

from collections.abc import Iterator

from reconciler.fetching.sources import ChartSource
from reconciler.repository.repository import Repository


def fetch_notes(base: Repository, head: Repository) -> Iterator[str]:
    for source, digest in sorted(head.fetched.items(), key=lambda each: str(each[0])):
        if source not in base.fetched:
            is_fixed = digest == (source.digest if isinstance(source, ChartSource) else source.ref)
            risk = "" if is_fixed else "; Git names it only by a version, which could be replaced"
            yield f"{source} is {digest}{risk}."
    for problem in base.unfetched:
        if problem not in head.problems:
            yield f"What this replaces is unknown, so its objects show as new: {problem.message}."

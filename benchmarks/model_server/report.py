"""What a run saw, and whether that keeps the promises."""

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    whole: Counter[str]  # streams, by the revision that sent them
    cut: int
    refused: int
    median_stream_seconds: float
    peak_pods: int
    peak_gpus: int
    budget: int  # of pods, and so of GPUs
    drains_by: str
    rollout_seconds: float
    rollback_seconds: float

    @property
    def faults(self) -> list[str]:
        checks = {
            "a stream was cut": self.cut,
            "a stream was refused": self.refused,
            "the budget was broken": max(self.peak_pods, self.peak_gpus) > self.budget,
            "the streams did not come from both revisions": self.whole.keys() != {"v1", "v2"},
        }
        return [fault for fault, is_so in checks.items() if is_so]

    def __str__(self) -> str:
        by_revision = ", ".join(f"{count} by {name}" for name, count in sorted(self.whole.items()))
        rows = {
            "Streams completed": f"{self.whole.total()} ({by_revision})",
            "Streams cut": self.cut,
            "Streams refused": self.refused,
            "Median stream, with its wait": f"{self.median_stream_seconds:.0f} s",
            "Peak of pods": f"{self.peak_pods}, with a budget of {self.budget}",
            "Peak of GPUs": f"{self.peak_gpus}, with a budget of {self.budget}",
            "Drains by": self.drains_by,
            "Rollout": f"{self.rollout_seconds:.0f} s",
            "Broken revision, until rolled back": f"{self.rollback_seconds:.0f} s",
        }
        return "\n".join(f"{name:36}{value}" for name, value in rows.items())

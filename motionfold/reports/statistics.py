"""Statistics over seeds and folds."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True)
class MeanStd:
    """The mean and the sample standard deviation of some values.

    Attributes:
        mean: arithmetic mean.
        std: sample standard deviation, or None for a single value.
    """

    mean: float
    std: float | None

    @classmethod
    def from_values(cls, values: Sequence[float]) -> Self:
        """Compute the statistics of the non-empty sequence `values`."""
        std = statistics.stdev(values) if len(values) > 1 else None
        return cls(statistics.fmean(values), std)

    def to_dict(self) -> dict[str, float | None]:
        """Return the record of the JSON report."""
        return {"mean": self.mean, "deviation": self.std}


def compute_paired_interval(differences: Sequence[float]) -> tuple[float, float] | None:
    """Return the Student's t confidence interval for the mean of paired `differences`.

    Return None for fewer than two differences.
    """
    pair_count = len(differences)
    if pair_count < 2:
        return None
    from scipy.special import stdtrit

    mean = statistics.fmean(differences)
    quantile = float(stdtrit(pair_count - 1, (1 + CONFIDENCE_LEVEL) / 2))
    margin = quantile * statistics.stdev(differences) / math.sqrt(pair_count)
    return mean - margin, mean + margin

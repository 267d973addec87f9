"""The mean over seeds, and its confidence interval."""

from typing import Any

import numpy as np
from scipy import special


def mean_and_margin(values: Any) -> tuple[Any, Any]:
    """The mean of `values` [seed, ...], and half the width of its 95% Student's t interval."""
    values = np.asarray(values, np.float64)
    seeds = len(values)
    error = values.std(axis=0, ddof=1) / np.sqrt(seeds)
    return values.mean(axis=0), special.stdtrit(seeds - 1, 0.975) * error

"""Algorithms that differ only in real numbers, and so can share their compiled programs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxes.algorithms.protocol import Algorithm
from jaxes.settings.algorithm import AlgorithmSettings


@dataclasses.dataclass(frozen=True, eq=False)
class Variant:
    """`base` with other values for some real settings. It is only for the training loop.

    The loop's programs take `reals` as arguments, where a plain algorithm's hold constants.
    """

    base: Algorithm
    reals: Mapping[str, float]
    compiled: dict[Any, Any]  # `Programs` keeps its stages here; the variants of `base` share it

    @property
    def settings(self) -> AlgorithmSettings:
        return dataclasses.replace(self.base.settings, **self.reals)  # type: ignore[arg-type]

    def rebuild(self, **changes: Any) -> Algorithm:
        return self.base.rebuild(**{**self.reals, **changes})

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base, name)

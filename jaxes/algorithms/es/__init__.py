"""Evolution strategies."""

from jaxes.algorithms.es.build import es, strategy_names
from jaxes.algorithms.es.generation import ES, ESState

__all__ = ["ES", "ESState", "es", "strategy_names"]

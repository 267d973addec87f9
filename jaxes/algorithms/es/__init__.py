"""Evolution strategies."""

from jaxes.algorithms.es.build import es
from jaxes.algorithms.es.catalogue import resolve_strategy, strategy_names
from jaxes.algorithms.es.generation import ES, ESState
from jaxes.algorithms.es.standalone import Search, search

"""An algorithm as three compiled programs, which serve one seed or many at once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.algorithms.protocol import Algorithm
from jaxes.policies import Agent
from jaxes.runs import memory
from jaxes.runs.arrays import Arrays, from_arrays, to_arrays

LONGEST_CHUNK = 256
# Folded into a run's seed. `jaxes.evaluate` has a third stream.
_SELECTION_STREAM, _RESTART_STREAM = 0x5E1EC7, 0x2E57A27


class Chunk(NamedTuple):
    """Iterations that ran in one call, so that Python's cost is shared among them."""

    state: Arrays
    done: Any
    metrics: dict[str, Any]  # [LONGEST_CHUNK], of which the first `done` count
    failed: Any  # in the next iteration every member failed, and `state` is from before it
    stalled: Any


class Stepper:
    """Arguments and results have a leading axis, [seed]. States are arrays by name."""

    def __init__(self, algo: Algorithm, seeds: int, eval_episodes: int) -> None:
        self.algo, self.seeds, self.eval_episodes = algo, seeds, eval_episodes
        self._like = jax.eval_shape(algo.init, jax.random.key(0))
        self.state_shapes: Arrays = jax.eval_shape(to_arrays, self._like)
        self._states = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((seeds, *x.shape), x.dtype), self.state_shapes
        )
        memory.check_bytes(sum(x.size * x.dtype.itemsize for x in self._states.values()))
        self._numbers = jax.ShapeDtypeStruct((seeds,), jnp.int32)

    def init(self, seeds: list[int], restarts: int, agent: Agent | None) -> Arrays:
        def one(seed: jax.Array, weights: Any) -> Arrays:
            key = jax.random.key(seed)
            if restarts:
                key = jax.random.fold_in(jax.random.fold_in(key, _RESTART_STREAM), restarts)
            start = None if agent is None else Agent(self.algo.policy, *weights)
            return to_arrays(self.algo.init(key, start))

        weights = None if agent is None else (agent.params, agent.stats)
        weights = jax.tree.map(lambda x: np.broadcast_to(x, (self.seeds, *x.shape)), weights)
        arguments = (np.array(seeds, np.int32), weights)
        return self._compile(one, *arguments)(*arguments)

    def prepare(self) -> None:
        """Compile now, so that no iteration's time includes it."""
        _ = self._advance, self._evaluate

    def advance(self, states: Arrays, counts: list[int]) -> Chunk:
        """Up to `counts` iterations. The bits do not depend on how a run is cut into chunks."""
        chunk = self._advance(states, np.array(counts, np.int32))
        return Chunk(chunk.state, *jax.device_get(chunk[1:]))

    def evaluate(self, states: Arrays, seeds: list[int]) -> tuple[Arrays, np.ndarray]:
        """The current agents, and their mean returns on episodes that each seed fixes."""
        agents, returns = self._evaluate(states, np.array(seeds, np.int32))
        return agents, np.asarray(returns, np.float64).mean(axis=1)

    @functools.cached_property
    def _advance(self) -> Callable[..., Chunk]:
        @jax.jit  # so that it is traced once, for its shapes and for the loop
        def step(arrays: Arrays) -> tuple[Arrays, dict[str, jax.Array]]:
            state, metrics = self.algo.step(from_arrays(arrays, self._like))
            return to_arrays(state), dict(metrics)

        def iterate(chunk: Chunk) -> Chunk:
            state, metrics = step(chunk.state)
            failed, stalled = metrics["all_failed"], jnp.asarray(metrics.get("stalled", False))
            return Chunk(
                jax.tree.map(lambda old, new: jnp.where(failed, old, new), chunk.state, state),
                chunk.done + ~failed,
                {
                    name: past.at[chunk.done].set(metrics[name])
                    for name, past in chunk.metrics.items()
                },
                failed,
                stalled & ~failed,
            )

        def one(state: Arrays, count: jax.Array) -> Chunk:
            shapes = jax.eval_shape(step, state)[1]
            del shapes["all_failed"]
            metrics = {name: jnp.zeros(LONGEST_CHUNK, x.dtype) for name, x in shapes.items()}
            start = Chunk(state, jnp.int32(0), metrics, jnp.bool_(False), jnp.bool_(False))
            return jax.lax.while_loop(
                lambda chunk: (chunk.done < count) & ~chunk.failed & ~chunk.stalled, iterate, start
            )

        return self._compile(one, self._states, self._numbers)

    @functools.cached_property
    def _evaluate(self) -> Callable[..., tuple[Arrays, jax.Array]]:
        def one(arrays: Arrays, seed: jax.Array) -> tuple[Arrays, jax.Array]:
            agent = self.algo.agent(from_arrays(arrays, self._like))
            key = jax.random.fold_in(jax.random.key(seed), _SELECTION_STREAM)
            returns = self.algo.score(agent, jax.random.split(key, self.eval_episodes))
            return to_arrays(agent), returns

        return self._compile(one, self._states, self._numbers)

    def _compile(self, one: Callable[..., Any], *arguments: Any) -> Any:
        def alone(*batch: Any) -> Any:
            # A vmap of one would turn each `lax.cond` into both of its branches.
            result = one(*jax.tree.map(lambda x: x[0], batch))
            return jax.tree.map(lambda x: x[None], result)

        program = jax.jit(alone if self.seeds == 1 else jax.vmap(one))
        return memory.compiled(program.trace(*arguments))

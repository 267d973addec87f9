"""An algorithm as two compiled programs, which serve one seed or many at once."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxes.algorithms.protocol import Algorithm
from jaxes.policies import Agent
from jaxes.rollouts import memory
from jaxes.sharding.devices import SHARED
from jaxes.storage.arrays import Arrays, from_arrays, to_arrays
from jaxes.training.burst import Evaluations, Iterations, Plan, run_chunk

# Folded into a run's seed. `jaxes.evaluate` has a stream of its own.
_SELECTION_STREAM, _RESTART_STREAM = 0x5E1EC7, 0x2E57A27
_SMALLER = "use a smaller population or policy, or fewer episodes, environments or seeds"
_ONLY_EVALUATE = Plan(count=0, first_evaluation=0, eval_every=1, target_return=np.inf)


class Stepper:
    """States are arrays by name. They and the results have a leading axis, [seed]."""

    def __init__(self, algo: Algorithm, lanes: int, eval_episodes: int) -> None:
        self.algo, self._lanes, self._eval_episodes = algo, lanes, eval_episodes
        self._like = jax.eval_shape(algo.init, jax.random.key(0))
        self.state_shapes: Arrays = jax.eval_shape(to_arrays, self._like)
        states = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((lanes, *x.shape), x.dtype), self.state_shapes
        )
        memory.check_fits("this job", memory.tree_bytes(states), _SMALLER)
        arguments = _as_arrays([0] * lanes, [_ONLY_EVALUATE] * lanes)
        self._advance = self._compile(self._chunk, states, *arguments)

    def init(self, seeds: list[int], restarts: int, agent: Agent | None) -> Arrays:
        def one(seed: jax.Array, weights: Any) -> Arrays:
            key = jax.random.key(seed)
            if restarts:
                key = jax.random.fold_in(jax.random.fold_in(key, _RESTART_STREAM), restarts)
            start = None if agent is None else Agent(self.algo.policy, *weights)
            return to_arrays(self.algo.init(key, start))

        weights = None if agent is None else (agent.params, agent.stats)
        weights = jax.tree.map(lambda x: np.broadcast_to(x, (self._lanes, *x.shape)), weights)
        arguments = (np.array(seeds, np.int32), weights)
        return self._compile(one, *arguments)(*arguments)

    def advance(
        self, states: Arrays, seeds: list[int], plans: list[Plan]
    ) -> tuple[Iterations, Evaluations]:
        """The states and agents stay on the device."""
        run, judged = self._advance(states, *_as_arrays(seeds, plans))
        small = jax.device_get((run._replace(state={}), judged._replace(best={})))
        return small[0]._replace(state=run.state), small[1]._replace(best=judged.best)

    def evaluate(self, states: Arrays, seeds: list[int]) -> Evaluations:
        return self.advance(states, seeds, [_ONLY_EVALUATE] * self._lanes)[1]

    def _chunk(self, state: Arrays, seed: jax.Array, plan: Plan) -> tuple[Iterations, Evaluations]:
        def step(arrays: Arrays) -> tuple[Arrays, dict[str, jax.Array]]:
            state, metrics = self.algo.step(from_arrays(arrays, self._like))
            return to_arrays(state), dict(metrics)

        def evaluate(arrays: Arrays) -> tuple[Arrays, jax.Array]:
            """On the same episodes every time, so that luck favours no agent."""
            agent = self.algo.agent(from_arrays(arrays, self._like))
            key = jax.random.fold_in(jax.random.key(seed), _SELECTION_STREAM)
            returns = self.algo.score(agent, jax.random.split(key, self._eval_episodes))
            return to_arrays(agent), returns.mean()

        return run_chunk(step, evaluate, state, plan)

    def _compile(self, one: Callable[..., Any], *arguments: Any) -> Any:
        def alone(*batch: Any) -> Any:
            # A vmap of one would turn each `lax.cond` into both of its branches.
            result = one(*jax.tree.map(lambda x: x[0], batch))
            return jax.tree.map(lambda x: x[None], result)

        # Whole on every device, so that any process can read or save what comes back.
        mesh = self.algo.devices.mesh
        whole = None if mesh is None else jax.sharding.NamedSharding(mesh, SHARED)
        batched = alone if self._lanes == 1 else jax.vmap(one)
        jitted = jax.jit(batched, in_shardings=whole, out_shardings=whole)
        program = jitted.lower(*arguments).compile()
        use: Any = program.memory_analysis()
        needed = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
        memory.check_fits("this job", needed, _SMALLER)
        return program


def _as_arrays(seeds: list[int], plans: list[Plan]) -> tuple[np.ndarray, Plan]:
    *counts, targets = zip(*plans, strict=True)
    real = jax.dtypes.canonicalize_dtype(float)
    return np.array(seeds, np.int32), Plan._make(
        [*np.array(counts, np.int32), np.array(targets, real)]
    )

"""An algorithm as compiled programs, which serve one seed or many at once."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.algorithms.protocol import Algorithm, objective_of, successor_of
from jaxes.errors import JaxesError
from jaxes.policies import Agent
from jaxes.rollouts import Evaluator, make_evaluator, memory
from jaxes.rollouts.measures import FITNESS
from jaxes.rollouts.tallies import MetricSums
from jaxes.sharding.devices import SHARED
from jaxes.sharding.messages import is_leader
from jaxes.storage.arrays import Arrays, check_shapes, from_arrays, to_arrays
from jaxes.training.burst import EVAL_FITNESS, IDLE, Evaluations, Iterations, Plan, run_burst
from jaxes.training.variants import Variant

# Folded into a run's seed. `jaxes.evaluate` has a stream of its own.
_SELECTION_STREAM, _STAGE_STREAM = 0x5E1EC7, 0x2E57A27
_SMALLER = "use a smaller population or policy, or fewer episodes, environments or seeds"
_MISFIT = "the checkpoint does not fit the run's settings ({}); undo any edit of config.toml"

log = logging.getLogger(__name__)


class Programs:
    """The programs of an algorithm and of its successors, each compiled when first needed.

    States are arrays by name, and they and the results have a leading axis, [seed]. The array
    "stage" counts the successors that have taken over.
    """

    def __init__(self, algo: Algorithm, seed_count: int, eval_episodes: int) -> None:
        self.compile_seconds = 0.0
        variant = algo if isinstance(algo, Variant) else Variant(algo, {}, {})
        # Settings that the programs take as arguments, [seed].
        self._reals = {k: np.full(seed_count, x, _real_type()) for k, x in variant.reals.items()}
        self._sizes = (seed_count, eval_episodes, tuple(self._reals))
        first = _Stage(variant.base, *self._sizes)
        self._stages: list[_Stage] = variant.compiled.setdefault(self._sizes, [first])

    def init(self, seeds: list[int], agent: Agent | None) -> Arrays:
        return self._start(0, seeds, agent)

    def advance(
        self, states: Arrays, seeds: list[int], plans: list[Plan]
    ) -> tuple[Arrays, Iterations, Evaluations]:
        """Run one burst. The new states and the evaluations' best agents stay on the device."""
        arrays, number = dict(states), int(states["stage"][0])
        counter = {"stage": arrays.pop("stage")}
        with self._compiling():
            program = self._stage(number).burst
        run, judged = program(arrays, self._reals, *_as_arrays(seeds, plans))
        states, agents = run.state | counter, judged.best
        run, judged = jax.device_get((run._replace(state={}), judged._replace(best={})))
        if run.handed_over.any() and (successor := successor_of(self._stage(number).algo)):
            if is_leader():
                log.info(successor.reason)
            states = self._start(number + 1, seeds, None)
        return states, run, judged._replace(best=agents)

    def score(self, agent: Arrays, seed: int) -> float:
        """An agent's mean return on the episodes that evaluate `seed`'s run."""
        stage = self._stages[0]
        like = jax.eval_shape(stage.algo.agent, stage.like)
        score = stage.jit(lambda arrays: stage.score(from_arrays(arrays, like), seed)[0])
        return float(score(agent))

    def agent(self, state: Arrays) -> Arrays:
        """The agent of one seed's state. No other process takes part."""
        arrays = dict(state)
        with self._compiling():
            program = self._stage(int(arrays.pop("stage"))).agent
        return jax.device_get(program(arrays))

    def check_fit(self, state: Arrays) -> None:
        """Refuse one seed's state if its shapes are not those of its stage."""
        stage = state["stage"]
        check_shapes(state, self._stage(int(stage)).shapes | {"stage": stage}, _MISFIT)

    def _start(self, number: int, seeds: list[int], agent: Agent | None) -> Arrays:
        with self._compiling():
            states = self._stage(number).init(number, self._reals, seeds, agent)
        return states | {"stage": np.full(len(seeds), number, np.int32)}

    def _stage(self, number: int) -> "_Stage":
        while len(self._stages) <= number:
            if not (successor := successor_of(self._stages[-1].algo)):
                raise JaxesError(_MISFIT.format(f"it is at stage {number}"))
            self._stages.append(_Stage(successor.build(), *self._sizes))
        return self._stages[number]

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.compile_seconds += time.monotonic() - started


class _Stage:
    """The programs of one algorithm, whose state's shapes never change."""

    def __init__(
        self, algo: Algorithm, seed_count: int, eval_episodes: int, reals: tuple[str, ...]
    ) -> None:
        self.algo, self._seed_count, self._eval_episodes = algo, seed_count, eval_episodes
        self._real_names = reals
        self._inits: dict[Any, Any] = {}  # with and without an agent to start from

    @functools.cached_property
    def like(self) -> Any:
        return jax.eval_shape(self.algo.init, jax.random.key(0))

    @functools.cached_property
    def shapes(self) -> Arrays:
        return jax.eval_shape(to_arrays, self.like)

    @functools.cached_property
    def burst(self) -> Any:
        count, successor = self._seed_count, successor_of(self.algo)

        def burst(
            state: Arrays, reals: Arrays, seed: jax.Array, plan: Plan
        ) -> tuple[Iterations, Evaluations]:
            def step(arrays: Arrays) -> tuple[Arrays, dict[str, jax.Array], Any]:
                state, metrics = self._with(reals).step(from_arrays(arrays, self.like))
                is_due = successor.is_due(metrics) if successor else False
                return to_arrays(state), dict(metrics), is_due

            def evaluate(arrays: Arrays) -> tuple[Arrays, jax.Array, dict[str, jax.Array]]:
                agent = self.algo.agent(from_arrays(arrays, self.like))
                return to_arrays(agent), *self.score(agent, seed)

            return run_burst(step, evaluate, state, plan)

        states = {k: x.update(shape=(count, *x.shape)) for k, x in self.shapes.items()}
        memory.check_fits("this job", memory.tree_bytes(states), _SMALLER)
        reals = {name: np.zeros(count, _real_type()) for name in self._real_names}
        return self._compile(burst, states, reals, *_as_arrays([0] * count, [IDLE] * count))

    @functools.cached_property
    def agent(self) -> Any:
        def agent(arrays: Arrays) -> Arrays:
            return to_arrays(self.algo.agent(from_arrays(arrays, self.like)))

        return jax.jit(agent).lower(self.shapes).compile()

    def init(self, number: int, reals: Arrays, seeds: list[int], agent: Agent | None) -> Arrays:
        def one(reals: Arrays, seed: jax.Array, weights: Any) -> Arrays:
            key = jax.random.key(seed)
            if number:
                key = jax.random.fold_in(jax.random.fold_in(key, _STAGE_STREAM), number)
            start = None if agent is None else Agent(self.algo.policy, *weights)
            return to_arrays(self._with(reals).init(key, start))

        _ = self.burst  # a job that cannot fit in memory is refused before any of it runs
        weights = None if agent is None else (agent.params, agent.stats)
        weights = jax.tree.map(lambda x: np.broadcast_to(x, (len(seeds), *x.shape)), weights)
        arguments = (reals, np.array(seeds, np.int32), weights)
        if (kind := jax.tree.structure(weights)) not in self._inits:
            self._inits[kind] = self._compile(one, *arguments)
        return jax.block_until_ready(self._inits[kind](*arguments))

    def _with(self, reals: Arrays) -> Algorithm:
        """The algorithm with settings that are traced."""
        return self.algo.rebuild(**reals) if reals else self.algo

    def score(self, agent: Agent, seed: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
        """The mean return and metrics, on the same episodes every time so that luck cannot vary."""
        key = jax.random.fold_in(jax.random.key(seed), _SELECTION_STREAM)
        keys, evaluator = jax.random.split(key, self._eval_episodes), self._metric_evaluator
        if evaluator is None:
            return self.algo.score(agent, keys).mean(), {}

        def play(params: Any, stats: Any, keys: jax.Array) -> Any:
            played = evaluator.play_alone(params, stats, keys)
            scalars = {name: x for name, x in played.tallies["metrics"].items() if x.ndim == 1}
            objective = objective_of(self.algo)
            figures = jax.vmap(objective.figures)(played) if objective else {}
            fitness = {EVAL_FITNESS: figures.pop(FITNESS)} if FITNESS in figures else {}
            named = {f"eval/{name}": x for name, x in (scalars | figures).items()}
            return played.total_reward, named | fitness

        return jax.tree.map(jnp.mean, self.algo.devices.map(play, agent.params, agent.stats, keys))

    @functools.cached_property
    def _metric_evaluator(self) -> Evaluator | None:
        """For the user's objective, and for metrics, which the kernels that train lack."""
        with jax.core.eval_context():
            algo, sums, objective = self.algo, MetricSums(self.algo.env), objective_of(self.algo)
            if not (sums.shapes or objective):
                return None
            tallies = {"metrics": sums, **(objective.tallies if objective else {})}
            engine = "vmap" if algo.engine.name == "vmap" else "auto"
            with_stats = jax.eval_shape(algo.agent, self.like).stats is not None
            return make_evaluator(algo.env, algo.policy, engine, with_stats, tallies)

    def jit(self, function: Callable[..., Any]) -> Any:
        """`jax.jit`, with arrays whole on every device, so that any process can read them."""
        mesh = self.algo.devices.mesh
        whole = None if mesh is None else jax.sharding.NamedSharding(mesh, SHARED)
        return jax.jit(function, in_shardings=whole, out_shardings=whole)

    def _compile(self, one: Callable[..., Any], *arguments: Any) -> Any:
        def alone(*batch: Any) -> Any:
            # A vmap of one would turn each `lax.cond` into both of its branches.
            result = one(*jax.tree.map(lambda x: x[0], batch))
            return jax.tree.map(lambda x: x[None], result)

        batched = alone if self._seed_count == 1 else jax.vmap(one)
        program = self.jit(batched).lower(*arguments).compile()
        use = program.memory_analysis()
        needed = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
        memory.check_fits("this job", needed, _SMALLER)
        return program


def _real_type() -> Any:
    return jax.dtypes.canonicalize_dtype(float)


def _as_arrays(seeds: list[int], plans: list[Plan]) -> tuple[np.ndarray, Plan]:
    *counts, targets, steps = zip(*plans, strict=True)
    return np.array(seeds, np.int32), Plan._make(
        [*np.array(counts, np.int32), np.array(targets, _real_type()), np.array(steps, np.int32)]
    )

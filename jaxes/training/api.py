"""`jaxes.train`, `train_seeds` and `resume`."""

import contextlib
import itertools
import logging
from typing import Any

import jax

from jaxes.algorithms.protocol import Algorithm, successor_of
from jaxes.errors import JaxesError, check_names
from jaxes.policies import Agent
from jaxes.rollouts import callback_errors
from jaxes.settings.run import RESUMABLE, LoopSettings, with_one_length
from jaxes.sharding.messages import from_leader
from jaxes.storage.arrays import to_arrays
from jaxes.storage.config import Config
from jaxes.storage.folder import PathLike, RunFolder
from jaxes.training.configure import tuned_loop
from jaxes.training.from_config import as_started_from, as_stored, build_algorithm, describe
from jaxes.training.loading import best_agent, to_agent
from jaxes.training.loop import Loop
from jaxes.training.multiprocess import SharedPrograms, in_every_process
from jaxes.training.record import Record, Result
from jaxes.training.stopping import Stopping
from jaxes.training.watchers import Callback, Watchers

log = logging.getLogger(__name__)

_IN_MEMORY = "<an agent in memory>"


def train(
    algo: Algorithm,
    iterations: int | None = None,
    out: PathLike | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Result:
    """Train `algo`, and keep the agent that does best on separate episodes.

    Whatever is left out, such as `iterations`, is what `jaxes train` would use.

    Args:
        algo: from `jaxes.es` or `jaxes.ppo`.
        iterations: generations, or PPO updates.
        out: a folder for the config, the metrics and checkpoints. With none, nothing is written.
        callback: is given each iteration's metrics, as the dict that `metrics.jsonl` holds.
            If it requires a second argument, that is the agent after the iteration.
        **options: `init_from` (an agent, or a run's folder), `progress` (False hides the bar),
            and the fields of `LoopSettings`, such as `seed`, `env_steps` and `target_return`.
    """
    if "seeds" in options:
        raise JaxesError("train has one seed; for several, use jaxes.train_seeds")
    return train_seeds(algo, 1, iterations, out, callback, **options)[0]


def train_seeds(
    algo: Algorithm,
    seeds: int,
    iterations: int | None = None,
    out: PathLike | None = None,
    callback: Callback | None = None,
    *,
    init_from: Agent | PathLike | None = None,
    progress: bool = True,
    sources: tuple[str, ...] = (),
    **settings: Any,
) -> list[Result]:
    """`train` for `seeds` seeds at once, counting up from `seed`. Each has a folder in `out`.

    `sources` is for the command, which records how the user's own code was named.
    """
    check_names("option", settings, vars(LoopSettings()))
    loop = tuned_loop(algo, settings | {"iterations": iterations, "seeds": seeds})
    if not hasattr(algo, "score"):
        raise JaxesError(f"train takes what jaxes.es or jaxes.ppo returns, not {algo!r}")
    if loop.tensorboard and out is None:
        raise JaxesError("TensorBoard's logs go in the run's folder; give one with out=")
    source = _IN_MEMORY if isinstance(init_from, Agent) else None
    if isinstance(init_from, Agent):
        algo = _in_format(algo, init_from.policy.format)
    elif init_from is not None:
        origin = _origin(init_from)
        source = str(origin.path.resolve())
        stored = Config.from_values(from_leader(lambda: origin.config.values()))
        algo = _in_format(as_started_from(algo, stored), stored.policy_format)

    def lead() -> list[Result]:
        agent, config = _starting_agent(algo, init_from), describe(algo, loop, source, sources)
        folder = None if out is None else RunFolder(out, config)
        with contextlib.nullcontext() if folder is None else folder.created():
            return _run(algo, config, folder, agent, callback, progress, Stopping(loop.time_limit))

    return in_every_process(algo, lead)


def resume(
    run_dir: PathLike,
    algo: Algorithm | None = None,
    callback: Callback | None = None,
    *,
    progress: bool = True,
    **changes: Any,
) -> Result | list[Result]:
    """Continue a run from its newest checkpoint, exactly. A run of several seeds gives a list.

    Pass `algo` if the run had objects of your own; what it leaves out is as the run had it.
    `changes` may set `iterations` or `env_steps` (the totals), `target_return`, `time_limit`,
    `checkpoint_seconds` and `tensorboard`.
    """
    check_names("option", changes, RESUMABLE)
    stored = Config.from_values(from_leader(lambda: RunFolder(run_dir).config.values()))
    results = continue_run(
        RunFolder(run_dir, stored.with_loop(**with_one_length(changes))), algo, callback, progress
    )
    return results if stored.loop.seeds > 1 else results[0]


def continue_run(
    folder: RunFolder,
    algo: Algorithm | None = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> list[Result]:
    """`resume`, for a folder whose config has been read and given its changes."""
    stored = folder.config
    stopping = Stopping(stored.loop.time_limit)
    algo = build_algorithm(stored, stored=True) if algo is None else as_stored(algo, stored)
    algo = _in_format(algo, stored.policy_format)

    def lead() -> list[Result]:
        with folder.locked():
            config = describe(algo, stored.loop, stored.setup.init_from, stored.setup.sources)
            _check_same(stored, config)
            run = RunFolder(folder.path, config)
            return _run(algo, config, run, None, callback, progress, stopping)

    return in_every_process(algo, lead)


def _run(
    algo: Algorithm,
    config: Config,
    folder: RunFolder | None,
    agent: Agent | None,
    callback: Callback | None,
    progress: bool,
    stopping: Stopping,
) -> list[Result]:
    with contextlib.ExitStack() as stack, callback_errors():
        # A successor changes the state's shapes, so such seeds take turns.
        at_once = 1 if successor_of(algo) else config.loop.seeds
        records = _open_records(algo, config, folder, at_once, stack)
        if agent is None and any(record.saved is None for record in records):
            agent = _starting_agent(algo, config.setup.init_from)
        watchers = Watchers(records, callback, progress, algo.policy)
        stack.callback(watchers.close)
        programs = SharedPrograms(algo, at_once, config.loop.eval_episodes)
        for group in itertools.batched(records, at_once):
            if all(record.ending for record in group):
                continue
            loop = Loop(programs, list(group), agent)
            watchers.start()
            with stopping:
                loop.run(watchers, stopping)
            if stopping.reason:
                break
    if stopping.reason and folder is not None and not all(record.ending for record in records):
        log.warning("stopped and saved; go on with `%s`", folder.resume_command)
    stopping.deliver()
    _check_not_failed(records)
    return [_result(algo, record, stopping) for record in records if record.saved is not None]


def _open_records(
    algo: Algorithm,
    config: Config,
    folder: RunFolder | None,
    at_once: int,
    stack: contextlib.ExitStack,
) -> list[Record]:
    if folder is None:
        return [Record(own, None, at_once, algo.env) for own in config.by_seed()]
    records = []
    for run in folder.seed_runs():
        if run is not folder:
            run.path.mkdir(exist_ok=True)
            stack.enter_context(run.locked())
        records.append(Record(run.config, run, at_once, algo.env))
    done = min(record.progress.iteration for record in records)
    if (config.loop.iterations or done) < done:
        raise JaxesError(
            f"{folder} has done {done} iterations; iterations is the total, so raise it"
        )
    for run in {*folder.seed_runs(), folder}:
        run.write_config()
    return records


def _in_format(algo: Algorithm, policy_format: int) -> Algorithm:
    """`algo`, reading observations and writing actions as a stored agent does."""
    return (
        algo if algo.policy.format == policy_format else algo.rebuild(policy_format=policy_format)
    )


def _origin(init_from: PathLike) -> RunFolder:
    if init_from == _IN_MEMORY:
        raise JaxesError("this run began from an agent in memory; pass it to jaxes.train again")
    return RunFolder(init_from)


def _starting_agent(algo: Algorithm, init_from: Agent | PathLike | None) -> Agent | None:
    if init_from is None:
        return None
    agent, policy = init_from, algo.policy
    if not isinstance(agent, Agent):
        agent = best_agent(_origin(agent), policy.module, algo.env)
    saw, sees = (jax.tree.structure(each.seen_space) for each in (agent.policy, policy))
    if agent.policy.keys != policy.keys and saw != sees:
        raise JaxesError(
            "the agent's weights were made for other keys of the observation; "
            f"set policy_obs to {list(agent.policy.keys)}"
        )
    return to_agent(jax.device_get(to_arrays(agent)), policy)


def _check_same(stored: Config, given: Config) -> None:
    kept = {name: was for name, was in stored.fixed_values().items() if was != "none"}
    if change := given.first_change(kept):
        raise JaxesError(
            f"the run has {change}; resume it as it began, "
            "or start a new run from its agent with init_from"
        )


def _check_not_failed(records: list[Record]) -> None:
    for record in records:
        if record.failed:
            which = f" of seed {record.settings.seed}" if len(records) > 1 else ""
            done, folder = record.progress.iteration, record.folder
            kept = f"; {folder} keeps the checkpoint before it" if folder and done else ""
            raise JaxesError(
                f"every member failed in iteration {done + 1}{which}, with values that are not "
                f"finite{kept}; check the environment's arguments, or lower the learning rate"
            )


def _result(algo: Algorithm, record: Record, stopping: Stopping) -> Result:
    assert record.saved is not None
    progress = record.progress
    return Result(
        to_agent(record.saved.agent, algo.policy),
        record.saved.agent_return,
        record.settings.seed,
        progress.iteration,
        progress.env_steps,
        progress.seconds,
        record.ending or str(stopping.reason),
        None if record.folder is None else record.folder.path,
        record.seeds_at_once,
        record.saved.agent_fitness,
        to_agent(record.saved.last, algo.policy) if record.saved.last else None,
    )

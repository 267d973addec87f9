"""The summaries and scores that `train`, `resume` and `eval` print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jaxes

if TYPE_CHECKING:
    from jaxes.algorithms.protocol import Algorithm
    from jaxes.rollouts import Evaluation
    from jaxes.storage.folder import RunFolder
    from jaxes.training.record import Result

_ENDINGS = {
    "iterations": "finished",
    "env_steps": "finished",
    "target_return": "reached the target return",
    "time_limit": "ran out of time",
}


def print_start(algo: "Algorithm", folder: "RunFolder") -> None:
    import jax

    from jaxes.policies import NETWORKS

    env, module, loop = algo.env, algo.policy.module, folder.config.loop
    arguments = "".join(f", {name}={value}" for name, value in env.args.items())
    lengths = {"iterations": loop.iterations, "steps": loop.env_steps}
    length = " or ".join(f"{count:,} {unit}" for unit, count in lengths.items() if count)
    target = "" if loop.target_return is None else f", or to a return of {loop.target_return:g}"
    seeds = f"seed {loop.seed}" if loop.seeds == 1 else f"{loop.seeds} seeds from {loop.seed}"
    mesh, count = algo.devices.mesh, jax.process_count()
    processes = f", in {count} processes" if count > 1 else ""
    network = type(module).__name__
    if type(module) in NETWORKS.values():
        network = f"{network.lower()} {list(module.hidden)}"
    lines = {
        "environment": f"{env!r}{arguments}, up to {env.max_steps:,} steps an episode",
        "policy": f"{network}, {algo.policy.size:,} weights",
        "algorithm": f"{algo.name}, {seeds}, {length}{target}",
        "engine": algo.engine,
        "devices": f"{mesh.size if mesh else 1} x {jax.devices()[0].device_kind}{processes}",
        "folder": folder,
    }
    for label, text in lines.items():
        print(f"{label:12}{text}", flush=True)


def print_end(algo: "Algorithm", results: Sequence["Result"]) -> None:
    """Score each best agent on the stock step, with episodes that its run never saw."""
    scores = []
    for result in results:
        label = f"seed {result.seed}: " if len(results) > 1 else ""
        notes = f", with {result.seeds_at_once} seeds at once" * (result.seeds_at_once > 1)
        if result.eval_fitness is not None:
            notes += f"; the best agent's fitness is {result.eval_fitness:.4g}"
        print(
            f"{label}{_ENDINGS[result.stopped_by]} after {result.iteration:,} iterations, "
            f"{result.env_steps:,} steps and {result.seconds:,.1f} s{notes}",
            flush=True,
        )
        scores.append(jaxes.evaluate(result.agent, algo.env))
    print_scores([result.seed for result in results], scores)


def print_scores(seeds: Sequence[int], scores: Sequence["Evaluation"], agent: str = "best") -> None:
    from jaxes.outputs.confidence import mean_and_margin

    for seed, score in zip(seeds, scores, strict=True):
        label = f"seed {seed}: " if len(scores) > 1 else ""
        print(
            f"{label}score {score.return_mean:.1f} (the {agent} agent's mean return over "
            f"{len(score.returns)} unseen episodes; standard deviation {score.return_std:.1f})"
        )
    if len(scores) > 1:
        mean, margin = mean_and_margin([score.return_mean for score in scores])
        print(
            f"score {mean:.1f} (mean of {len(scores)} seeds; "
            f"95% confidence interval {mean - margin:.1f} to {mean + margin:.1f})"
        )

"""The results as a table, as JSON and as a plot."""

import importlib.metadata
import json
import math
import os
import platform
from pathlib import Path
from typing import Any

from benchmarks.harness import Comparison, Result

PACKAGES = ("jaxes", "jax", "jaxlib", "llvmlite", "brax", "gymnax", "evosax", "gymnasium", "cma")
Results = list[tuple[Comparison, list[Result]]]


def describe_machine() -> dict[str, Any]:
    """Run this in a process of its own, or JAX would hold the GPU's memory from then on."""
    import jax

    from jaxes.compiler.targets.toolchain import host

    installed = {package.name: package.version for package in importlib.metadata.distributions()}
    return {
        "platform": jax.default_backend(),
        "devices": [device.device_kind for device in jax.devices()],
        "cpu": host().cpu,
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "versions": {name: installed[name] for name in PACKAGES if name in installed},
    }


def table(comparison: Comparison, results: list[Result]) -> str:
    """`gain` is the first contender's speed over each one's."""
    heads = [f"{comparison.unit}/s", "gain", "iteration ms", "first s", "compile s", "peak MiB"]
    rows = [[comparison.name, *heads, *(["to target s"] if comparison.target is not None else [])]]
    for result in results:
        rows.append(
            [
                f"  {result.contender}",
                f"{result.per_second:,.{0 if result.per_second > 100 else 2}f}",
                f"{results[0].per_second / result.per_second:.1f}x",
                f"{1e3 * result.iteration_seconds:,.2f}",
                f"{result.first_seconds:.1f}",
                f"{result.compile_seconds:.1f}",
                f"{result.peak_mib:,.0f}",
            ]
        )
        if comparison.target is not None:
            reached = result.target_seconds
            rows[-1].append("not reached" if reached is None else f"{reached:.1f}")
    return "\n".join(row[0].ljust(34) + "".join(cell.rjust(13) for cell in row[1:]) for row in rows)


def write_json(path: Path, machine: dict[str, Any], results: Results) -> None:
    comparisons = [
        {"name": c.name, "unit": c.unit, "target": c.target, "results": [r._asdict() for r in rows]}
        for c, rows in results
    ]
    path.write_text(json.dumps({"machine": machine, "comparisons": comparisons}, indent=2))


def write_plot(path: Path, machine: dict[str, Any], results: Results) -> None:
    from matplotlib.figure import Figure

    gains = [
        rows[0].per_second / max((row.per_second for row in rows if row.is_peer), default=math.nan)
        for _, rows in results
    ]
    figure = Figure(figsize=(8, 1.3 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([comparison.name for comparison, _ in results], gains)
    axes.bar_label(bars, fmt="%.1fx", padding=2)
    axes.invert_yaxis()
    device = (
        f"{machine['cores']} {machine['cpu']} cores"
        if machine["platform"] == "cpu"
        else machine["devices"][0]
    )
    axes.set(xlabel="speed of jaxes over that of the fastest peer", title=device)
    figure.savefig(path, dpi=120)

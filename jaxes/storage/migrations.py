"""Upgrades of what earlier versions stored. They are made in memory, as a run is read."""

import dataclasses
from typing import Any

from jaxes.algorithms.table import entry_of

# For each setting that was added later, the value that older runs had in effect.
SETTINGS_BEFORE: dict[str, Any] = {"policy_format": 1}


def upgrade_settings(values: dict[str, Any]) -> dict[str, Any]:
    """A stored run's settings, with those of its algorithm that did not yet exist."""
    fields = dataclasses.fields(entry_of(str(values.get("algo"))).settings)
    return {f.name: SETTINGS_BEFORE[f.name] for f in fields if f.name in SETTINGS_BEFORE} | values


def upgrade_checkpoint(manifest: dict[str, Any], parts: dict[str, dict[str, Any]]) -> None:
    """Bring a manifest and its arrays, by part and name, to the current format, in place."""
    import numpy as np  # not at the top, since `jaxes --help` imports this module

    from jaxes.policies.statistics import upgrade_arrays

    if manifest["format"] < 2:
        parts |= {part: upgrade_arrays(arrays) for part, arrays in parts.items()}
        progress = manifest["progress"]
        parts["state"]["stage"] = np.array(progress.pop("restarts"), np.int32)
        progress["evaluated_at"] = progress["iteration"]  # its log has no final evaluation
        manifest["settings"] = None

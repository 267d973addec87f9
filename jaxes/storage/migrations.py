"""Upgrades of what earlier versions stored. They are made in memory, as a run is read."""

import dataclasses
import re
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

    if manifest["format"] > 1:
        return
    # Its statistics had no flags, and a floor under each variance. Its agents depend on both.
    for arrays in parts.values():
        for name, array in list(arrays.items()):
            if found := re.fullmatch(r"(\.\w*stats)\.mean(.*)", name):
                arrays[f"{found[1]}.flags{found[2]}"] = np.zeros(array.shape[1:], bool)
            elif found := re.fullmatch(r"(\.\w*stats)\.samples", name):
                arrays[f"{found[1]}.floor"] = np.array(1e-6, array.dtype)
    progress = manifest["progress"]
    parts["state"]["stage"] = np.array(progress.pop("restarts"), np.int32)
    progress["evaluated_at"] = progress["iteration"]  # its log has no final evaluation
    manifest["settings"] = None

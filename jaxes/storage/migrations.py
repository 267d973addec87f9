"""Upgrades of what earlier versions stored. They are made in memory, as a run is read."""

from typing import Any

# For each setting that was added later, the value that older runs had in effect.
SETTINGS_BEFORE: dict[str, Any] = {"policy_format": 1}


def upgrade_settings(values: dict[str, Any]) -> dict[str, Any]:
    return SETTINGS_BEFORE | values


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

"""Upgrades the manifest of a model directory that an earlier release wrote."""

from typing import Any

CURRENT_FORMAT_VERSION = 4
# The keys of each section that format 4 removed. They configured rules that no longer exist, or
# thresholds on the scale of the rule-based classifier.
_REMOVED_KEYS = {
    "judging": {
        *(
            "screening_probability",
            "log_odds",
            "doubts",
            "tumor_probability",
            "possible_probability",
        ),
        *("fluid_hu", "solid_hu", "shows_fluid_from_hu", "attached_contact"),
        # Format 1 only.
        *("region_probability", "tumor_mean_probability", "unusual_mean_probability"),
        *("unenhanced_tumor_mm", "least_height_share", "outline_probability"),
        *("possible_peak_probability", "possible_mm", "check_outline_dissent"),
    },
    "kidneys": {
        *("region_probability", "joint_probability", "faint_probability"),
        *("faint_across_slices_mm", "pool_hu", "pool_times_kidney", "pool_ml"),
    },
    "outlining": {"smallest_mm", "settled_share", "smallest_cyst_ml"},
    "clicking": {"outliner_probability"},
}
# Format 1 kept these in `judging`: each key's section and key in later formats.
_MOVED_FORMAT_1_KEYS = {
    "possible_mm": ("judging", "candidate_mm"),
    "check_outline_dissent": ("outlining", "check_outline_dissent"),
}


def migrate_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Return `stored` in the current format. An unknown key is left for validation to report."""
    version = stored.get("format_version", 1)
    if version not in (1, 2, 3):
        return stored
    sections = {
        name: {key: value for key, value in stored[name].items() if key not in removed_keys}
        for name, removed_keys in _REMOVED_KEYS.items()
        if isinstance(stored.get(name), dict)
    }
    if version == 1 and "judging" in sections:
        for old_key, (section, key) in _MOVED_FORMAT_1_KEYS.items():
            if old_key in stored["judging"]:
                sections.setdefault(section, {})[key] = stored["judging"][old_key]
    return stored | sections | {"format_version": CURRENT_FORMAT_VERSION}

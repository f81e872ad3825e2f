"""Comparison of run configs, as flat dictionaries with dotted keys."""

import re
from collections.abc import Mapping
from typing import Any

# Keys that select where or how a run executes, or its seed and fold. They do not define the
# experiment.
_EXECUTION_KEY_PATTERN = re.compile(
    r"(seed_everything|ckpt_path|ops_backend|checkpoint_minutes|wandb|wandb_group"
    r"|wandb_upload_data|trust_classes|gpu_precision"
    r"|model\.(activation_checkpointing|cuda_graph)"
    r"|data\.(datasets\.\d+\.)?(root|cache_dir|stage_dir|workers|fold|seed)"
    r"|trainer\.(default_root_dir|logger|enable_progress_bar|enable_model_summary|profiler"
    r"|log_every_n_steps|accelerator|devices|num_nodes|strategy))(\..*)?"
)
# Lightning and torch define the keys with these prefixes.
_THIRD_PARTY_PREFIXES = ("trainer.", "model.optimizer.")


def flatten_config(config: Any, prefix: str = "") -> dict[str, Any]:
    """Return the leaf values of the nested `config` by dotted key, omitting `init_args` levels.

    Args:
        config: a config, or a subtree of one.
        prefix: key of the subtree, with a trailing dot.
    """
    if prefix == "data.datasets." and isinstance(config, list):
        config = dict(enumerate(config))
    if not isinstance(config, dict):
        return {prefix.removesuffix("."): config}
    flat_config: dict[str, Any] = {}
    for key, value in config.items():
        flat_config |= flatten_config(value, prefix if key == "init_args" else f"{prefix}{key}.")
    return flat_config


def get_experiment_hyperparameters(config: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `config` that define an experiment, by dotted key."""
    flat_config = flatten_config(config) | {"pretrained": bool(config.get("pretrained"))}
    return remove_execution_keys(flat_config)


def remove_execution_keys(flat_config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `flat_config` without the keys that do not define an experiment."""
    return {key: value for key, value in flat_config.items() if not is_execution_key(key)}


def is_execution_key(key: str) -> bool:
    """Return whether the dotted `key` selects only where or how a run executes, or which run."""
    return _EXECUTION_KEY_PATTERN.fullmatch(key.replace("init_args.", "")) is not None


def get_run_hyperparameters(config: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `config` that define a run: its experiment, seed and fold."""
    return get_experiment_hyperparameters(config) | {
        "seed_everything": config["seed_everything"],
        "data.fold": config["data"]["init_args"]["fold"],
    }


def find_differing_keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Return the sorted keys whose values differ between the flat configs `first` and `second`.

    An option that a release adds is disabled by default, so a missing key equals a falsy value.
    """

    def is_different(key: str) -> bool:
        if key in first and key in second:
            return _normalize_value(key, first[key]) != _normalize_value(key, second[key])
        return bool(first.get(key) or second.get(key))

    return sorted(filter(is_different, {*first, *second}))


def _normalize_value(key: str, value: Any) -> Any:
    """Convert numeric subjects to integers, which is how earlier releases stored "01"."""
    if key.endswith("_subjects") and isinstance(value, list):
        return [int(subject) if str(subject).isdecimal() else subject for subject in value]
    return value


def find_changed_keys(saved: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    """Return the sorted keys whose values differ between the flat configs `saved` and `current`.

    Keys that Lightning or torch added after `saved` was written are ignored.
    """
    return [
        key
        for key in find_differing_keys(saved, current)
        if key in saved or not key.startswith(_THIRD_PARTY_PREFIXES)
    ]

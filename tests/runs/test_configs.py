"""Comparison of configs."""

from motionfold.runs.configs import (
    find_changed_keys,
    find_differing_keys,
    get_experiment_hyperparameters,
)


def test_experiment_hyperparameters_omit_paths_seed_and_fold():
    dataset = {"class_path": "datamodules.Demo", "init_args": {"root": "/data", "frames": 4}}
    config = {
        "seed_everything": 1,
        "pretrained": "runs/pretraining",
        "trainer": {"devices": 2, "max_epochs": 3},
        "data": {"init_args": {"fold": 2, "datasets": [dataset]}},
    }
    assert get_experiment_hyperparameters(config) == {
        "pretrained": True,
        "trainer.max_epochs": 3,
        "data.datasets.0.class_path": "datamodules.Demo",
        "data.datasets.0.frames": 4,
    }


def test_find_differing_keys_treats_missing_key_as_disabled():
    first = {"equal": 1, "changed": 0, "removed": 0.5}
    second = {"equal": 1, "changed": None, "disabled": False, "enabled": True}
    assert find_differing_keys(first, second) == ["changed", "enabled", "removed"]


def test_find_changed_keys_ignores_only_new_third_party_keys():
    saved = {"trainer.max_epochs": 2}
    current = {"trainer.max_epochs": 3, "trainer.new": 1, "model.optimizer.new": 1, "data.new": 1}
    assert find_changed_keys(saved, current) == ["data.new", "trainer.max_epochs"]

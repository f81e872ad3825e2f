"""Redaction of the config and the group of a wandb run."""

from pathlib import Path

import pytest

from callbacks.wandb_redaction import REDACTED, redact_config, redact_group


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("data", "test_subjects", [3, 4]),
        ("data", "subject_pattern", "ann|bo"),
        ("data", "patients", ["ann", "bo"]),
        ("data", "root", "ann"),
        ("model", "weights", "ann.pt"),
        ("model", "weights", "C:\\ann"),
        ("model", "weights", {"/home/ann": 0.5}),
        ("trainer", "dirpath", "ann"),
    ],
)
def test_redact_config_replaces_names_and_paths(section, key, value):
    def create_config(value):
        return {section: {"items": [{"class_path": "custom.Name", "init_args": {key: value}}]}}

    assert redact_config(create_config(value)) == create_config(REDACTED)


def test_redact_config_keeps_hyperparameters():
    config = {
        "data": {"init_args": {"protocol": "subject", "root": None, "rotation": [0.0, 0.5, 0.0]}},
        "model": {"schedule": {"decay": "cosine", "stages": [{"frozen": ["backbone.layers"]}]}},
        "trainer": {"precision": "bf16-mixed", "max_epochs": 3},
    }
    assert redact_config(config) == config


def test_redact_group_hides_grid_values_and_keeps_experiments_distinct():
    config = {"data": {"root": REDACTED, "points": 64}}

    def redact_sweep_group(group, run_name="fold0-seed0"):
        return redact_group(group, config, Path("/runs", group, run_name))

    assert redact_sweep_group("table/gru-points-64") == "table/gru-points-64"
    group = redact_sweep_group("table/gru-root-home-ann")
    assert "ann" not in group
    assert group == redact_sweep_group("table/gru-root-home-ann", "fold1-seed0")
    assert group != redact_sweep_group("table/gru-root-home-bo")

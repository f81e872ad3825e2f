"""Helpers for tests that train, export and classify."""

import csv
from pathlib import Path

import pytest

from motionfold_experiments.cli.main import main


def train_and_export(*flags, directory=Path()):
    """Train in `directory`/run with `flags`, export to `directory`/model, and return that path."""
    main(["fit", *flags, f"--trainer.default_root_dir={directory}/run"])
    main(["export", f"{directory}/run", f"{directory}/model"])
    return directory / "model"


def assert_predictions_match_run(export_directory, predict_video):
    """Assert that `predict_video(name)` reproduces each test prediction of the exported run."""
    lines = (export_directory.parent / "run/predictions.csv").read_text().splitlines()
    rows = list(csv.DictReader(lines))
    assert rows
    for row in rows:
        prediction = predict_video(row["video"])
        assert prediction.label == row["prediction"]
        assert prediction.probabilities[prediction.label] == pytest.approx(
            float(row["probability"]), abs=2e-5
        )

"""After any sequence of edits and interruptions, `fit` reports a fresh run's score or is rejected.

MOTIONFOLD_SEQUENCE_COUNT sets the number of random sequences.
"""

import os
import random
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from lightning import Callback

from motionfold.errors import InputError
from motionfold_experiments import fit_model, load_config
from tests.helpers.commands import read_starts
from tests.helpers.custom_files import CLASSES, write_custom_dataset

pytestmark = pytest.mark.usefixtures("empty_working_directory")
SEQUENCE_COUNT = int(os.environ.get("MOTIONFOLD_SEQUENCE_COUNT", 3))
COMMANDS_PER_SEQUENCE = 6
BATCHES_PER_EPOCH = 3
BASE_OVERRIDES = {
    "data.root": "data",
    "data.batch_size": 2,
    "data.views": 1,
    "model.backbone.hidden_size": 4,
    # Any other schedule depends on max_epochs, so an extended run would differ from a fresh one.
    "model.schedule.decay": "none",
    "model.schedule.warmup": 0,
    "trainer.callbacks": f"{__name__}.Interrupter",
    "trainer.enable_progress_bar": False,
}
# The first value of each option is the initial one.
OPTION_VALUES = {
    "seed_everything": [0, 1],
    "checkpoint_minutes": [5, 0],
    "data.test_subjects": [["ann"], ["bo"]],
    "model.optimizer.lr": [0.01, 0.03],
    "trainer.max_epochs": [2, 3],
}


class Interrupter(Callback):
    """Stops the run after `remaining_batch_count` batches, by a stop signal or by a crash."""

    remaining_batch_count = None
    is_crash = False

    def on_before_backward(self, trainer, task, loss):
        if Interrupter.remaining_batch_count is None:
            return
        Interrupter.remaining_batch_count -= 1
        if Interrupter.remaining_batch_count == 0:
            if Interrupter.is_crash:
                raise SystemExit(137)
            signal.raise_signal(signal.SIGUSR1)


def list_videos():
    return sorted(Path("data").glob("*/*.csv"))


def read_manifest_rows():
    return [line.split(",") for line in Path("data/manifest.csv").read_text().splitlines()]


def write_manifest_rows(rows):
    Path("data/manifest.csv").write_text("".join(",".join(row) + "\n" for row in rows))


def write_perturbed_video(source_path, path, rng):
    header = source_path.read_text().splitlines()[0]
    table = np.loadtxt(source_path, delimiter=",", skiprows=1)
    noise = np.random.default_rng(rng.getrandbits(32)).normal(scale=0.05, size=table.shape)
    table[:, 1:] += noise[:, 1:]
    np.savetxt(path, table, delimiter=",", header=header, comments="")


def edit_coordinates(rng, overrides):
    path = rng.choice(list_videos())
    write_perturbed_video(path, path, rng)


def edit_label(rng, overrides):
    rows = read_manifest_rows()
    row = rng.choice(rows[1:])
    row[1] = CLASSES[1 - CLASSES.index(row[1])]
    write_manifest_rows(rows)


def add_video(rng, overrides):
    rows = read_manifest_rows()
    source_path, label, subject = rng.choice(rows[1:])
    path = f"{label}/added{len(rows)}.csv"
    write_perturbed_video(Path("data", source_path), Path("data", path), rng)
    write_manifest_rows([*rows, [path, label, subject]])


def touch_file(rng, overrides):
    os.utime(rng.choice([*list_videos(), "data/manifest.csv"]), (0, rng.randrange(10**9)))


def change_option(rng, overrides):
    key = rng.choice(list(OPTION_VALUES))
    overrides[key] = next(value for value in OPTION_VALUES[key] if value != overrides[key])


def change_nothing(rng, overrides):
    pass


EDIT_WEIGHTS = {
    edit_coordinates: 1,
    edit_label: 1,
    add_video: 1,
    touch_file: 2,
    change_option: 2,
    change_nothing: 2,
}


def run_fit(overrides):
    return fit_model(load_config("configs/custom/gru.yaml", BASE_OVERRIDES | overrides))


def read_scores(result):
    return result.metrics, (result.run_directory / "predictions.csv").read_text()


def compute_fresh_scores(overrides):
    """Return the scores of a run that has neither a store nor a run directory to reuse."""
    shutil.rmtree("fresh", ignore_errors=True)
    paths = {"trainer.default_root_dir": "fresh/run", "data.cache_dir": "fresh/cache"}
    return read_scores(run_fit(overrides | paths))


def run_sequence(seed):
    """Run random commands in the working directory, and yield the outcome of each."""
    rng = random.Random(seed)
    write_custom_dataset(Path("data"), "csv")
    write_manifest_rows([row[:3] for row in read_manifest_rows()])  # Without the frame labels.
    overrides = {key: values[0] for key, values in OPTION_VALUES.items()}
    overrides["trainer.default_root_dir"] = None if seed % 3 == 2 else "run"
    history = []
    has_changed = False  # Since the first command on the current run directory.
    for command_index in range(COMMANDS_PER_SEQUENCE):
        edit = rng.choices(list(EDIT_WEIGHTS), list(EDIT_WEIGHTS.values()))[0]
        edit(rng, overrides)
        has_changed |= bool(history) and edit not in (touch_file, change_nothing)
        is_interrupted = rng.random() < 0.4
        batch_count = rng.randint(1, 2 * BATCHES_PER_EPOCH) if is_interrupted else None
        Interrupter.remaining_batch_count = batch_count
        Interrupter.is_crash = rng.random() < 0.5
        history.append((edit.__name__, batch_count, dict(overrides)))
        try:
            result = run_fit(overrides)
        except SystemExit:
            yield "interrupted"
            continue
        except InputError as error:
            if not (has_changed and re.search("cannot change|must be at least", str(error))):
                pytest.fail(f"Sequence {seed} was rejected without cause: {error} {history}")
            overrides["trainer.default_root_dir"] = f"run{command_index}"
            history.clear()
            has_changed = False
            yield "rejected"
            continue
        finally:
            Interrupter.remaining_batch_count = None
        assert read_scores(result) == compute_fresh_scores(overrides), (seed, history)
        if "has finished" in result.summary:
            yield "reused"
        else:
            yield "resumed" if read_starts(result.run_directory)[-1]["from_step"] else "trained"


def test_fit_reports_score_of_fresh_run_or_is_rejected(tmp_path, monkeypatch):
    outcome_counts = Counter()
    for seed in range(SEQUENCE_COUNT):
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        outcome_counts.update(run_sequence(seed))
    print(dict(outcome_counts))
    assert set(outcome_counts) == {"trained", "resumed", "reused", "interrupted", "rejected"}

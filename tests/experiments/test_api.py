"""Tests of the Python API, including its code examples in docs/."""

import logging
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Callback

import motionfold
from motionfold.errors import InputError
from motionfold_experiments import evaluate_run, fit_model, load_config
from motionfold_experiments.cli.main import main
from tests.helpers.commands import (
    REPOSITORY,
    TINY_COMPACT,
    assert_same_run,
    build_environment,
    read_metrics,
    read_starts,
)

pytestmark = pytest.mark.usefixtures("empty_working_directory")
TINY_OVERRIDES = {
    "data.frames": 4,
    "data.frame_stride": 1,
    "data.points": 64,
    "data.batch_size": 8,
    "trainer.max_epochs": 2,
}
# A local recipe of the same name takes precedence, so the documented code runs on tiny clips.
TINY_RECIPE = f"""
extends: [{REPOSITORY / "configs/msr/compact.yaml"}]
data:
  init_args: {{frames: 4, frame_stride: 1, points: 64, batch_size: 8}}
trainer: {{max_epochs: 2}}
"""
TWO_DEVICE_SCRIPT = """
import os
import sys

from motionfold.errors import InputError
from motionfold_experiments import evaluate_run, fit_model, load_config


def get_process_state():
    return list(sys.argv), __spec__, os.environ.get("LOCAL_RANK"), os.environ["PYTHONPATH"]


print("script started")
initial_state = get_process_state()
devices = load_config(overrides={"trainer.devices": 2})
config = load_config("tiny.yaml", {"data.root": sys.argv[1]}).merge(devices)
try:
    fit_model(config.with_overrides({"trainer.callbacks": "custom_callbacks.FailingCallback"}))
except InputError as error:
    print("caught", error)
result = fit_model(config.with_overrides({"trainer.default_root_dir": "run"}))
evaluation = evaluate_run(result.run_directory, devices)
assert evaluation.metrics["test/confusion"] == result.metrics["test/confusion"]
assert get_process_state() == initial_state
"""
FAILING_CALLBACK = """
from lightning import Callback

from motionfold.errors import InputError


class FailingCallback(Callback):
    def on_train_start(self, trainer, task):
        if trainer.is_global_zero:
            raise InputError("the injected error")
"""


@pytest.fixture
def config(tiny_msr):
    return load_config("configs/msr/compact.yaml", {"data.root": tiny_msr, **TINY_OVERRIDES})


def read_code_blocks(page_name):
    text = (REPOSITORY / "docs" / page_name).read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def get_logging_state():
    loggers = map(logging.getLogger, ["motionfold", "lightning.pytorch", "lightning.fabric"])
    return [(logger.level, list(logger.handlers), logger.propagate) for logger in loggers]


def test_documented_code_matches_command_line(tiny_msr, capsys):
    Path("configs/msr").mkdir(parents=True)
    Path("configs/msr/compact.yaml").write_text(TINY_RECIPE)
    variables = {"root": tiny_msr}
    for code in read_code_blocks("python-api.md"):
        exec(code, variables)
    assert "Results are in" not in capsys.readouterr().out

    main(["fit", *TINY_COMPACT, f"--data.root={tiny_msr}", "--trainer.default_root_dir=cli"])
    result = variables["result"]
    assert_same_run(result.run_directory, "cli")
    assert result.metrics == read_metrics("cli")
    config_yaml = (result.run_directory / "config.yaml").read_text()
    assert config_yaml == Path("cli/config.yaml").read_text()
    assert variables["evaluation"].metrics["test/confusion"] == result.metrics["test/confusion"]
    predictions = variables["prediction"].predictions_path.read_text()
    assert predictions == Path("cli/predictions.csv").read_text()
    assert motionfold.load(variables["export"].output_directory).task == "classification"


def test_fit_model_repeats_with_pickled_config(config):
    first = fit_model(config)
    torch.rand(3)
    second = fit_model(pickle.loads(pickle.dumps(config)))
    assert first.run_directory != second.run_directory
    assert_same_run(first.run_directory, second.run_directory)


def test_fit_model_returns_metrics_of_finished_run(config):
    config = config.with_overrides({"trainer.default_root_dir": Path("run")})
    expected_metrics = fit_model(config).metrics
    assert fit_model(config).metrics == expected_metrics
    assert len(read_starts("run")) == 1


def test_fit_model_preserves_warning_filters_and_logging_config(config, monkeypatch, recwarn):
    monkeypatch.setenv("JSONARGPARSE_DEPRECATION_WARNINGS", "all")
    expected_filters = list(warnings.filters)
    expected_logging_state = get_logging_state()
    fit_model(config.with_overrides({"trainer.fast_dev_run": True}))
    assert warnings.filters == expected_filters
    assert get_logging_state() == expected_logging_state
    assert not [str(item.message) for item in recwarn if "Jsonargparse" in item.category.__name__]


def test_script_runs_once_on_two_devices(tiny_msr):
    Path("tiny.yaml").write_text(TINY_RECIPE)
    Path("scripts").mkdir()
    Path("scripts/train.py").write_text(TWO_DEVICE_SCRIPT)
    Path("scripts/custom_callbacks.py").write_text(FAILING_CALLBACK)
    command = [sys.executable, "scripts/train.py", str(tiny_msr)]
    process = subprocess.run(
        command, env=build_environment(), capture_output=True, text=True, timeout=600
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("script started") == 1
    assert "caught the injected error" in process.stdout
    assert [record["processes"] for record in read_starts("run")] == [2]


def test_fit_model_rejects_main_module_class_on_two_devices(config, monkeypatch):
    callback_class = type("LocalCallback", (Callback,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "LocalCallback", callback_class, raising=False)
    overrides = {"trainer.devices": 2, "trainer.callbacks": "__main__.LocalCallback"}
    with pytest.raises(InputError, match="other ranks cannot import"):
        fit_model(config.with_overrides(overrides))


def test_errors_name_parameters_instead_of_flags(config):
    with pytest.raises(InputError, match=r"^`data\.batch_size` must be at least 1"):
        fit_model(config.with_overrides({"data.batch_size": 0}))
    with pytest.raises(InputError, match="`split` must be 'val' or 'test', got 'train'"):
        evaluate_run("run", split="train")


def test_with_overrides_serializes_python_values_into_new_config():
    base_config = load_config(overrides={"a": "text"})
    config = base_config.with_overrides({"b": [Path("x"), np.int64(2), None], "c": Path("y")})
    assert config.overrides == (("a", "text"), ("b", '["x", 2, null]'), ("c", "y"))
    assert base_config.override_keys == ("a",)
    with pytest.raises(InputError, match="`d` must be a path or JSON-serializable"):
        config.with_overrides({"d": object()})


def test_plain_trainer_example_restores_weights():
    (code,) = (code for code in read_code_blocks("extending.md") if "trainer.fit(" in code)
    variables = {}
    exec(code, variables)
    assert variables["logits"].shape == (8, 2)
    assert variables["metrics"]["test/videos"] == 8
    torch.testing.assert_close(
        variables["restored_model"].state_dict(), variables["model"].cpu().state_dict()
    )

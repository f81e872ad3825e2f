"""A checkpoint or an export selects neither the code that runs, nor where a command logs."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

import motionfold
from lightning_modules import Classification
from motionfold.errors import InputError
from motionfold_experiments import evaluate_run, export_run, fit_model, load_config
from motionfold_experiments.cli.config_flags import parse_experiment_arguments
from motionfold_experiments.cli.main import main
from motionfold_experiments.experiment import build_experiment, load_trained_experiment
from tests.helpers.commands import TINY_COMPACT, get_cli_error

pytestmark = pytest.mark.usefixtures("empty_working_directory", "marker_module")

MARKER_SOURCE = """
from lightning import Callback
from torch import nn

from datamodules import MSRAction3D
from motionfold.heads import ClipHead


class Marker(Callback):
    def __init__(self, label: str = "", inner: nn.Module | None = None, extra=None, **kwargs):
        self.label = label


class Head(ClipHead):
    pass


class Data(MSRAction3D):
    pass
"""
MARKER = {"class_path": "marker.Marker"}
MODEL_CHECKPOINT = "lightning.pytorch.callbacks.ModelCheckpoint"
BACKBONE = "model.init_args.backbone"


@pytest.fixture
def marker_module(tmp_path, monkeypatch):
    """Make the modules `marker` and `second_marker` importable, but do not import them."""
    for name in ("marker", "second_marker"):
        (tmp_path / f"{name}.py").write_text(MARKER_SOURCE)
    (tmp_path / "marker.yaml").write_text("class_path: marker.Marker\n")
    (tmp_path / "recipe.yaml").write_text(yaml.dump({"trainer": {"callbacks": [MARKER]}}))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("marker", None)
    sys.modules.pop("second_marker", None)


@pytest.fixture(scope="module")
def run(tiny_msr, tmp_path_factory):
    """Return the result of a run that has a ModelCheckpoint callback."""
    config = parse_experiment_arguments("fit", TINY_COMPACT).with_overrides(
        {
            "data.root": tiny_msr,
            "model.backbone.depth": 1,
            "trainer.max_epochs": 1,
            "trainer.callbacks": [{"class_path": MODEL_CHECKPOINT}],
            "trainer.default_root_dir": tmp_path_factory.mktemp("stored_config") / "run",
        }
    )
    return fit_model(config)


@pytest.fixture(scope="module")
def export_directory(run, tmp_path_factory):
    return export_run(run.run_directory, tmp_path_factory.mktemp("export")).output_directory


def write_checkpoint(run, changes):
    """Return a copy of the checkpoint of `run`, with the `changes` by dotted key in its config."""
    checkpoint = torch.load(run.run_directory / "checkpoints/last.ckpt")
    config = yaml.safe_load(checkpoint["motionfold"]["config"])
    for key, value in changes.items():
        *parent_names, name = key.split(".")
        section = config
        for parent_name in parent_names:
            section = section[parent_name]
        section[name] = value
    checkpoint["motionfold"]["config"] = yaml.safe_dump(config)
    path = Path("copy/checkpoints/last.ckpt").resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(checkpoint, path)
    return path


def write_export(export_directory, changes):
    """Return a copy of `export_directory`, with the `changes` in its model.json."""
    directory = Path(shutil.copytree(export_directory, "export")).resolve()
    description_path = directory / "model.json"
    description_path.write_text(json.dumps(json.loads(description_path.read_text()) | changes))
    return directory


def build_resumed_experiment(path, overrides=()):
    return build_experiment(load_config(overrides={"ckpt_path": path, **dict(overrides)}))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("trainer.callbacks", [MARKER]),
        ("trainer.callbacks", MARKER),
        ("trainer.callbacks", ["marker.Marker"]),
        ("trainer.callbacks", ["BatchSizeFinder"]),
        (
            "trainer.callbacks",
            [{"class_path": "lightning.pytorch.callbacks.OnExceptionCheckpoint"}],
        ),
        ("trainer.callbacks", json.dumps([MARKER])),
        ("trainer.callbacks", "marker.yaml"),
        ("trainer.callbacks+", [MARKER]),
        ("trainer.plugins", [MARKER]),
        ("trainer.strategy", MARKER),
        ("trainer.strategy", "marker.yaml"),
        ("trainer.strategy", "deepspeed"),
        ("trainer.accelerator", MARKER),
        ("trainer.precision", "transformer-engine"),
        ("trainer", "recipe.yaml"),
        ("trainer", {"callbacks.class_path": "marker.Marker"}),
        ("config", "recipe.yaml"),
        ("model", "marker.yaml"),
        ("model.class_path", "marker.Marker"),
        ("model.dict_kwargs", {"head": "marker.Head"}),
        ("model.init_args.head", "marker.Head"),
        ("model.init_args.head", "motionfold.heads.nn.Linear"),
        ("model.init_args.optimizer", MARKER),
        ("model.init_args.regularizer", MARKER),
        ("model.init_args.schedule", "marker.yaml"),
        ("model.init_args.schedule.stages", [MARKER]),
        (BACKBONE, {"init_args": {"channels": 8}}),
        (
            BACKBONE,
            {"class_path": "motionfold.backbones.FDMTNet", "init_args": {"gru": "marker.Head"}},
        ),
        ("data", {"class_path": "datamodules.Mixture", "init_args": {"datasets": ["marker.Data"]}}),
        ("data.init_args.augmentation", MARKER),
    ],
)
def test_class_is_rejected_in_every_spelling(run, key, value):
    path = write_checkpoint(run, {key: value})
    with pytest.raises(InputError, match=r"only you can allow|config in .* is invalid"):
        build_resumed_experiment(path)
    assert "marker" not in sys.modules


@pytest.mark.parametrize(
    "command",
    [
        "test --ckpt_path copy",
        "validate --ckpt_path copy",
        "predict --ckpt_path copy",
        "fit --ckpt_path copy",
        "fit --ckpt_path copy --print_config",
        "prepare --ckpt_path copy",
        "sweep --config epochs.yaml --ckpt_path copy",
        "study confusion copy",
        "export copy model --data.batch_size 2",
    ],
)
def test_command_gives_the_option_that_allows_the_class(run, command):
    write_checkpoint(run, {"trainer.callbacks": [MARKER], "model.init_args.head": "marker.Head"})
    Path("epochs.yaml").write_text("trainer: {max_epochs: 2}")
    message = get_cli_error(main, command.split())
    assert set(message.partition("set --trust_classes ")[2].split(",")) == {
        "marker.Marker",
        "marker.Head",
    }
    assert "marker" not in sys.modules


def test_reading_weights_imports_no_class(run, tiny_msr):
    path = write_checkpoint(run, {"trainer.callbacks": [MARKER], "data.class_path": "marker.Data"})
    Classification.load_from_checkpoint(path)
    export_run(path, "model")
    flags = [f"--data.root={tiny_msr}", "--model.backbone.depth=1", "--trainer.fast_dev_run=1"]
    main(["fit", *TINY_COMPACT, *flags, f"--pretrained={path}"])
    assert "marker" not in sys.modules


@pytest.mark.parametrize("head", ["marker.Head", {"class_path": "marker.Head"}])
def test_export_with_custom_head_is_rejected(export_directory, head):
    directory = write_export(export_directory, {"head": head})
    with pytest.raises(InputError, match=r"`trust_classes` marker\.Head$"):
        evaluate_run(directory)
    with pytest.raises(InputError, match=r"custom head, marker\.Head"):
        motionfold.load(directory)
    assert "marker" not in sys.modules


def test_deeply_nested_export_is_rejected(export_directory):
    directory = write_export(export_directory, {"head": json.loads("[" * 600 + "1" + "]" * 600)})
    with pytest.raises(InputError, match="levels of nesting"):
        evaluate_run(directory)


def test_class_in_recipe_is_allowed_and_keeps_stored_arguments(export_directory, tiny_msr):
    head = {"class_path": "marker.Head", "init_args": {"dropout": 0.25}}
    directory = write_export(export_directory, {"head": head})
    Path("head.yaml").write_text("model: {init_args: {head: {class_path: marker.Head}}}")
    experiment = load_trained_experiment(
        directory, load_config("head.yaml", {"data.root": tiny_msr})
    )
    assert type(experiment.model.head).__module__ == "marker"
    assert experiment.options["model.init_args.head.init_args.dropout"] == 0.25


def test_trusted_class_is_constructed_and_trust_is_not_stored(run):
    callback = MARKER | {"init_args": {"label": "not.a.Class"}}
    path = write_checkpoint(run, {"trainer.callbacks": [callback]})
    experiment = load_trained_experiment(
        path, load_config((), {"trust_classes": "a.B,marker.Marker"})
    )
    assert experiment.trainer_kwargs["callbacks"][0].label == "not.a.Class"
    assert "trust_classes" not in experiment.config_yaml


def test_allowlisted_callbacks_and_trainer_strings_need_no_trust(run):
    callback_arguments = {
        "EarlyStopping": {"monitor": "val/video_accuracy"},
        "GradientAccumulationScheduler": {"scheduling": {0: 2}},
        "LearningRateMonitor": {"logging_interval": "step"},
        "ModelCheckpoint": {"filename": "{epoch}-{val/loss:.2f}", "train_time_interval": "0:10:00"},
        "RichProgressBar": {},
        "Timer": {"duration": "00:01:00:00"},
    }
    overrides = {
        "trainer.callbacks": [
            {"class_path": name, "init_args": arguments}
            for name, arguments in callback_arguments.items()
        ],
        "trainer.max_time": "10:12:00:00",
        "trainer.precision": "bf16-mixed",
        "trainer.strategy": "ddp",
    }
    expected_yaml = build_resumed_experiment(run.run_directory, overrides).config_yaml
    path = write_checkpoint(run, yaml.safe_load(expected_yaml))
    assert build_resumed_experiment(path).config_yaml == expected_yaml


def test_checkpoint_cannot_trust_its_own_classes(run):
    path = write_checkpoint(run, {"trainer.callbacks": [MARKER], "trust_classes": "marker.Marker"})
    with pytest.raises(InputError, match="only you can allow"):
        load_trained_experiment(path)


@pytest.mark.parametrize(
    "arguments",
    [
        {"init_args": {"inner": "second_marker.Head"}},
        {"init_args": {"extra": [{"class_path": "second_marker.Head"}]}},
        {"init_args": {"extra": "{class_path: second_marker.Head}"}},
        {"dict_kwargs": {"inner": "second_marker.Head"}},
        {"dict_kwargs": {"other": {"class_path": "second_marker.Head"}}},
    ],
)
def test_trust_does_not_extend_to_arguments(run, arguments):
    path = write_checkpoint(run, {"trainer.callbacks": [MARKER | arguments]})
    with pytest.raises(InputError, match="only you can allow"):
        build_resumed_experiment(path, {"trust_classes": "marker.Marker"})
    assert "second_marker" not in sys.modules


def test_replaced_class_is_not_imported(run, caplog):
    path = write_checkpoint(run, {"trainer.callbacks": [MARKER], "data.class_path": "marker.Data"})
    overrides = {"trainer.callbacks": None, "data": "datamodules.MSRAction3D"}
    experiment = load_trained_experiment(path, load_config((), overrides))
    assert experiment.options["data.init_args.points"] == 64
    assert "`data.points` 64" in caplog.text
    assert "marker" not in sys.modules


def test_files_in_working_directory_are_not_read_as_configs(run):
    path = write_checkpoint(
        run, {"model.init_args.head": "motionfold.heads.ClipHead", "trainer.accelerator": "cpu"}
    )
    for name in ("auto", "cpu", "motionfold.heads.ClipHead"):
        shutil.copy("marker.yaml", name)
    assert build_resumed_experiment(path).trainer_kwargs["strategy"] == "auto"
    assert "marker" not in sys.modules


@pytest.mark.parametrize("build", [build_resumed_experiment, load_trained_experiment])
def test_logging_and_output_paths_are_not_inherited(run, build, tmp_path):
    directory = str(tmp_path / "elsewhere")
    changes = {
        "wandb": "online",
        "wandb_group": "theirs",
        "wandb_upload_data": True,
        "trainer.logger": {"class_path": "CSVLogger", "init_args": {"save_dir": directory}},
        "trainer.profiler": MARKER,
        "trainer.model_registry": "theirs",
        "trainer.default_root_dir": directory,
        "data.init_args.cache_dir": directory,
        "data.init_args.stage_dir": directory,
    }
    options = build(write_checkpoint(run, changes)).options
    assert [key for key in changes if options[key]] == []
    assert "marker" not in sys.modules


def test_cache_directory_with_store_and_logging_flags_apply(run, tmp_path):
    cache_directory = load_trained_experiment(run.run_directory).datamodule.store.directory.parent
    path = write_checkpoint(run, {"data.init_args.cache_dir": str(cache_directory)})
    options = build_resumed_experiment(path, {"wandb": "offline"}).options
    assert options["data.init_args.cache_dir"] == str(cache_directory)
    assert options["wandb"] == "offline"


@pytest.mark.parametrize(
    "arguments",
    [
        {"init_args": {"dirpath": "elsewhere"}},
        {"dict_kwargs": {"dirpath": "elsewhere"}},
        {"init_args": {"filename": "../../model"}},
        {"init_args": {"filename": "{epoch:/>2}"}},
    ],
)
def test_model_checkpoint_with_stored_location_needs_trust(run, arguments):
    path = write_checkpoint(
        run, {"trainer.callbacks": [{"class_path": MODEL_CHECKPOINT, **arguments}]}
    )
    with pytest.raises(InputError, match=f"`trust_classes` {MODEL_CHECKPOINT}$"):
        build_resumed_experiment(path)


def test_run_with_model_checkpoint_is_evaluated(run):
    expected_accuracy = run.metrics["test/video_accuracy"]
    callback = {"class_path": MODEL_CHECKPOINT, "init_args": {"dirpath": "elsewhere"}}
    path = write_checkpoint(run, {"trainer.callbacks": [callback]})
    assert evaluate_run(path).metrics["test/video_accuracy"] == expected_accuracy
    recipe = load_config(run.run_directory / "config.yaml")
    assert (
        evaluate_run(run.run_directory, recipe).metrics["test/video_accuracy"] == expected_accuracy
    )
    assert not Path("elsewhere").exists()

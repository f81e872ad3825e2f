"""Recipes, sweep files and flags are read as they are written, or rejected."""

from pathlib import Path

import numpy as np
import pytest

from motionfold.errors import InputError
from motionfold_experiments import fit_model, load_config
from motionfold_experiments.cli.main import main
from motionfold_experiments.experiment import build_experiment
from motionfold_experiments.parser import create_parser, dump_config, parse_config
from motionfold_experiments.sweeps.sweep_file import SweepFile
from tests.helpers.commands import get_cli_error

pytestmark = pytest.mark.usefixtures("empty_working_directory")

TEST_SUBJECTS = ["010", "1e3", "no", "2024-01-01", "1.10", "0x1f", "true"]
BACKBONE_SOURCE = """
from torch import nn


class Linear(nn.Linear):
    def __init__(self, channels: int = 64, depth: int = 1, rates=None):
        super().__init__(3, channels)
        self.channels = channels
"""


def write_file(content, name="recipe.yaml"):
    Path(name).write_text(content)
    return name


def write_skeleton_dataset(subjects):
    rng = np.random.default_rng(0)
    lines = ["path,label,subject"]
    for index, subject in enumerate(subjects):
        for label in ("clap", "wave"):
            np.save(f"{label}{index}.npy", rng.random((8, 5, 3)))
            lines.append(f"{label}{index}.npy,{label},{subject}")
    return write_file("\n".join(lines), "manifest.csv")


def get_test_subjects(experiment):
    datamodule = experiment.datamodule
    return {datamodule.store.videos[index].subject for index in datamodule.splits["test"]}


def test_subject_names_survive_flag_recipe_and_resume():
    root = write_skeleton_dataset([*TEST_SUBJECTS, "008", "1000", "1.1", "31"])
    names = f"[{','.join(TEST_SUBJECTS)}]"
    overrides = {"data.root": root, "trainer.max_epochs": 1, "trainer.default_root_dir": "run"}
    fit_model(load_config("configs/custom/gru.yaml", overrides | {"data.test_subjects": names}))
    recipe = write_file(f"extends: configs/custom/gru.yaml\ndata: {{test_subjects: {names}}}")
    for config in [
        load_config(recipe, overrides),
        load_config("run/config.yaml"),
        load_config(overrides={"ckpt_path": "run"}),
    ]:
        experiment = build_experiment(config)
        assert experiment.options["data.init_args.test_subjects"] == TEST_SUBJECTS
        assert get_test_subjects(experiment) == {"10", *TEST_SUBJECTS[1:]}
        assert experiment.config_yaml == Path("run/config.yaml").read_text()


def test_values_are_converted_to_the_types_of_their_parameters():
    recipe = write_file(
        "extends: configs/msr/compact.yaml\n"
        "data: {init_args: {batch_size: 010, validation_subjects: [1, 2]}}\n"
        "trainer: {gradient_clip_val: .inf}\n"
        "test_after_fit: no\n"
        "wandb_group: no"
    )
    parser = create_parser()
    config = load_config(recipe, {"model.optimizer.lr": "1e-3", "data.root": "2024-01-01🙂\udce9"})
    options = parse_config(parser, config)
    assert options["data.init_args.batch_size"] == 10
    assert options["data.init_args.validation_subjects"] == [1, 2]
    assert options["data.init_args.root"] == "2024-01-01🙂\udce9"
    assert options["model.init_args.optimizer.init_args.lr"] == 0.001
    assert options["trainer.gradient_clip_val"] == float("inf")
    assert options["test_after_fit"] is False
    assert options["wandb_group"] == "no"
    saved_text = dump_config(parser, options)
    saved_config = load_config(write_file(saved_text, "saved.yaml"))
    assert dump_config(parser, parse_config(parser, saved_config)) == saved_text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("data: {batch_size: 2}\ndata: {frames: 4}", "'data' duplicates line 2"),
        ("data:", "'data' is empty"),
        ("model:", "'model' is empty"),
        ("trainer:", "'trainer' is empty"),
        ("data: {init_args: }", "'data.init_args' is empty"),
        ("data: {class_path: 3}", "'data.class_path' must be"),
        ("trainer: [1]", "'trainer' must be a mapping"),
        ("data: {init_args: {batch_size: }}", "--data.batch_size cannot be empty"),
        ("model: {init_args: {schedule: {warmup: }}}", "--model.schedule.warmup cannot be empty"),
        ("seed_everything: 2024-13-45", "seed_everything"),
        ("data: &data {init_args: *data}", "contains its own alias"),
        ("config: other.yaml", "'extends'"),
    ],
)
def test_invalid_recipe_is_rejected(content, message):
    recipe = write_file(f"extends: configs/msr/compact.yaml\n{content}")
    error = get_cli_error(main, ["fit", "--config", recipe])
    assert recipe in error
    assert message in error


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model.schedule={warmup: 0.1, warmup: 0.2}", "--model.schedule, line 1: the key"),
        (f"--data.views={'[' * 2000}", "--data.views exceeds the limit"),
        ("--data=null", "'data' is empty"),
    ],
    ids=["duplicate", "depth", "empty"],
)
def test_invalid_flag_is_rejected(flag, message):
    assert message in get_cli_error(main, ["fit", "--config=configs/msr/compact.yaml", flag])


def test_checkpoint_in_recipe_is_rejected():
    recipe = write_file("extends: configs/msr/compact.yaml\nckpt_path: run")
    with pytest.raises(InputError, match="`ckpt_path` cannot be set in a recipe"):
        build_experiment(load_config(recipe))


def test_exponential_extends_is_rejected():
    write_file("seed_everything: 1", "0.yaml")
    for level in range(1, 8):
        write_file(f"extends: [{level - 1}.yaml, {level - 1}.yaml]", f"{level}.yaml")
    with pytest.raises(InputError, match=r"7\.yaml exceeds the limit of 100 files"):
        load_config("7.yaml")


def test_inherited_arguments_of_replaced_class_are_logged(tiny_msr, tmp_path, monkeypatch, caplog):
    write_file(BACKBONE_SOURCE, "linear_backbone.py")
    monkeypatch.syspath_prepend(tmp_path)
    build_experiment(load_config("configs/msr/compact_pretrain.yaml", {"data.root": tiny_msr}))
    assert not caplog.messages
    recipe = write_file(
        "extends: configs/msr/compact.yaml\n"
        "model: {init_args: {backbone: "
        "{init_args: {depth: 2}, class_path: linear_backbone.Linear}}}"
    )
    experiment = build_experiment(
        load_config(recipe, {"data.root": tiny_msr, "model.optimizer": "SGD"})
    )
    assert experiment.model.backbone.channels == 80
    prefix = "inherits these arguments from the class that it replaces:"
    assert set(caplog.messages) == {
        f"linear_backbone.Linear {prefix} `model.backbone.channels` 80.",
        f"torch.optim.SGD {prefix} `model.optimizer.lr` 0.003, "
        "`model.optimizer.weight_decay` 0.01.",
    }


def test_sweep_file_keeps_names_merge_keys_and_grid_spelling():
    path = write_file(
        "config: configs/custom/gru.yaml\n"
        "grid: {model.optimizer.lr: [1e-3]}\n"
        "rows:\n"
        "  010: {set: &shared {data.test_subjects: [010, 1.10], data.frames: 4}}\n"
        "  no: {set: {<<: *shared, data.frames: 8}, baseline: 010}\n"
    )
    _, specs = SweepFile(path).expand_table()
    assert list(specs) == ["010-lr-1e-3", "no-lr-1e-3"]
    assert dict(specs["no-lr-1e-3"].config.overrides) == {
        "data.test_subjects": '["010", "1.10"]',
        "data.frames": "8",
        "model.optimizer.lr": "1e-3",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rows:\n  a: {}\n  a: {}", "'a' duplicates line 2"),
        (
            f"rows: {{a: {{}}}}\ngrid: { ({key: list(range(10)) for key in 'abcdefg'}) }",
            "10,000,000 grid",
        ),
        (
            f"rows: &names { ({index: {} for index in range(101)}) }\ncolumns: *names",
            "10,000 cells",
        ),
    ],
    ids=["duplicate row", "grid", "rows and columns"],
)
def test_invalid_sweep_file_is_rejected(content, message):
    assert message in get_cli_error(main, ["sweep", "--config", write_file(content)])

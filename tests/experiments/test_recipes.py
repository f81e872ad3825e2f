"""Tests that run each bundled recipe on synthetic data in the layout of its dataset."""

import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from lightning import Callback

from motionfold.datasets.synthetic import WRITERS
from motionfold.datasets.synthetic.depth import write_hoi4d
from motionfold_experiments.cli.main import main
from motionfold_experiments.recipes import expand_recipe, read_yaml
from tests.helpers.commands import REPOSITORY, get_cli_error, read_metrics, read_weights
from tests.helpers.custom_files import write_custom_dataset

pytestmark = pytest.mark.usefixtures("empty_working_directory")
RECIPES = sorted(
    path.relative_to(REPOSITORY).as_posix()
    for path in REPOSITORY.glob("configs/*/*.yaml")
    if path.parent.name not in ("parts", "sweeps")
)
TINY_TUBE_STACK = ["mid_channels=[4,4,4,4,4,4]", "out_channels=[8,8,8,8,8,8]"]
TINY_TRANSFORMER = ["channels=16", "depth=1", "head_channels=4", "mlp_channels=8"]
TINY_POINT_BACKBONES = {
    "pstnet": TINY_TUBE_STACK,
    "pstnet_pp": TINY_TUBE_STACK,
    "pst_transformer": TINY_TRANSFORMER,
    "pst_transformer_small": TINY_TRANSFORMER,
    "p4transformer": TINY_TRANSFORMER,
    "pptr": [*TINY_TRANSFORMER, "spatial_stride=8"],
    "pointlstm": ["channels=[4,4,4,4,8]"],
    "sequential_pointnet": ["width=4", "centres=[16,4]", "neighbours=[4,4]"],
    "compact": [],
    "laptop": [],
    "segmentation": [],
}


@pytest.fixture(scope="module")
def get_synthetic_root(tmp_path_factory):
    @cache
    def generate_dataset(dataset_name):
        root = tmp_path_factory.mktemp(dataset_name)
        num_subjects = {"msr": 6, "ntu": 3}.get(dataset_name, 2)
        for write in WRITERS[dataset_name]:
            sizes = {"num_frames": 6, "num_points": 64} if write is write_hoi4d else {}
            write(root, num_subjects=num_subjects, num_repetitions=1, **sizes)
        return root

    return lambda name: generate_dataset(name.removesuffix("60").removesuffix("120"))


def assert_optimizer_matches_recipe(recipe):
    """Assert that jsonargparse did not carry over arguments from a replaced optimizer class."""
    init_args = {}
    for values in map(read_yaml, expand_recipe(recipe)):
        optimizer = values.get("model", {}).get("init_args", {}).get("optimizer", {})
        if "class_path" in optimizer:
            module_name, _, class_name = optimizer["class_path"].rpartition(".")
            optimizer_class = getattr(import_module(module_name), class_name)
            init_args = {}
        init_args |= optimizer.get("init_args", {})
    expected = optimizer_class([torch.zeros(1)], **init_args).defaults
    (group,) = torch.load("run/checkpoints/last.ckpt")["optimizer_states"][0]["param_groups"]
    assert {name: group[name] for name in expected} | {"lr": group["initial_lr"]} == expected


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe_trains_and_evaluates(recipe, get_synthetic_root):
    dataset_name = Path(recipe).parent.name
    model_name = re.sub("_(motionpde|pretr.*)", "", Path(recipe).stem)
    is_point_model = model_name in TINY_POINT_BACKBONES
    if model_name == "spdnet" and not find_spec("spd_learn"):
        pytest.skip("needs the spdnet extra")
    if dataset_name in ("custom", "lsc"):
        root = write_custom_dataset(Path("data"), "npy" if is_point_model else "csv")
    else:
        root = get_synthetic_root(dataset_name)
    flags = [f"--data.root={root}", "--trainer.max_epochs=1"]
    if is_point_model:
        flags += [f"--model.backbone.{size}" for size in TINY_POINT_BACKBONES[model_name]]
        flags += ["--data.points=64"]
        flags += ["--data.held_out=2" if dataset_name == "hoi4d" else "--data.clip_step=16"]
    else:
        flags += ["--data.frames=2", "--data.views=1"]
    main(["fit", f"--config={recipe}", *flags, "--trainer.default_root_dir=run"])

    metrics = read_metrics("run")
    assert not metrics["partial"]
    split = "val" if dataset_name == "hoi4d" else "test"
    prefix = "probe" if "pretrain" in recipe else split
    assert metrics[f"{prefix}/videos"] > 0
    assert_optimizer_matches_recipe(recipe)
    has_regularizer = any(name.startswith("regularizer") for name in read_weights("run"))
    is_compact = model_name in ("compact", "segmentation") and dataset_name != "hoi4d"
    assert has_regularizer == ("motionpde" in recipe or "pretrain" in recipe or is_compact)


@pytest.mark.parametrize(
    ("dataset_name", "protocol", "invalid_protocol", "test_video_count"),
    [("ntu60", "view", "setup", 6), ("ntu120", "setup", "view", 12)],
)
def test_protocol_flag_selects_split(
    dataset_name, protocol, invalid_protocol, test_video_count, get_synthetic_root, capsys
):
    arguments = [
        "prepare",
        f"--config=configs/{dataset_name}/gru.yaml",
        f"--data.root={get_synthetic_root(dataset_name)}",
    ]
    main([*arguments, f"--data.protocol={protocol}"])
    assert f"{test_video_count} test videos" in capsys.readouterr().out
    error = get_cli_error(main, [*arguments, f"--data.protocol={invalid_protocol}"])
    assert re.search(
        f"--data.protocol must be subject or {protocol} .* got {invalid_protocol}", error
    )


class BranchUpdateRecorder(Callback):
    """Records the backbone branches that each epoch updates, and raises before `stop_epoch`."""

    updated_branches = None
    stop_epoch = None

    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == self.stop_epoch:
            raise RuntimeError("simulated crash")
        self.initial_values = {
            name: parameter.clone() for name, parameter in task.backbone.named_parameters()
        }

    def on_train_epoch_end(self, trainer, task):
        branches = {
            name[:3]
            for name, parameter in task.backbone.named_parameters()
            if not torch.equal(parameter, self.initial_values[name])
        }
        self.updated_branches.append(branches)


def test_f_dmtnet_trains_in_stages_and_resumes_in_each(get_synthetic_root, monkeypatch):
    fit_arguments = [
        "fit",
        "--config=configs/florence/f_dmtnet.yaml",
        f"--data.root={get_synthetic_root('florence')}",
        "--data.frames=3",
        "--data.batch_size=2",
        "--trainer.max_epochs=16",
        f"--trainer.callbacks={__name__}.BranchUpdateRecorder",
    ]
    monkeypatch.setattr(BranchUpdateRecorder, "updated_branches", [])
    main([*fit_arguments, "--trainer.default_root_dir=uninterrupted"])
    expected_branches = [{"gru"}] * 6 + [{"spd"}] * 7 + [{"gru", "spd"}] * 3
    assert BranchUpdateRecorder.updated_branches == expected_branches

    arguments = [*fit_arguments, "--trainer.default_root_dir=run"]
    for stop_epoch in (2, 6, 9, 14):
        monkeypatch.setattr(BranchUpdateRecorder, "stop_epoch", stop_epoch)
        with pytest.raises(RuntimeError, match="simulated crash"):
            main(arguments)
        trust_flag = f"--trust_classes={__name__}.BranchUpdateRecorder"
        arguments = ["fit", "--ckpt_path=run/checkpoints/last.ckpt", trust_flag]
    monkeypatch.setattr(BranchUpdateRecorder, "stop_epoch", None)
    main(arguments)
    torch.testing.assert_close(read_weights("run"), read_weights("uninterrupted"), atol=0, rtol=0)


def test_cache_lists_and_removes_store_of_generated_dataset(tmp_path, capsys):
    main(["generate", "florence", "data"])
    assert "not empty" in get_cli_error(main, ["generate", "florence", "data"])
    cache_flag = f"--data.cache_dir={tmp_path}"  # It also contains data/, which must remain.
    main(["prepare", "--config=configs/florence/gru.yaml", "--data.root=data", cache_flag])
    (store_directory,) = tmp_path.glob("florence-*")
    capsys.readouterr()
    main(["cache", cache_flag])
    assert f"60 videos from {tmp_path / 'data'}" in capsys.readouterr().out
    assert "has no data" in get_cli_error(main, ["cache", cache_flag, "--remove", "data"])
    main(["cache", cache_flag, "--remove", store_directory.name])
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["data"]

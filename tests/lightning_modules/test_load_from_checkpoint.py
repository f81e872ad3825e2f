from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_modules import Classification, Pretraining, Segmentation
from lightning_modules.model_config import MODEL_CONFIG_KEY
from lightning_modules.schedule import Schedule, Stage
from motionfold.backbones import DMTNet, FDMTNet
from motionfold.errors import InputError
from motionfold.heads import ClipHead
from motionfold.optim.rmsprop import TensorFlowRMSProp
from motionfold_experiments.cli.main import main
from tests.helpers.commands import REPOSITORY
from tests.helpers.distributed import TorchBatchNormBackbone
from tests.helpers.skeleton_files import write_ntu_skeletons
from tests.helpers.tasks import TASK_NAMES, TRAINER_KWARGS, create_dataset, create_task

pytestmark = pytest.mark.usefixtures("empty_working_directory")

STORED_DIRECTORY = REPOSITORY / "tests" / "stored"


class CustomOptimizer(torch.optim.SGD):
    pass


def fit_and_save(task, dataset=None):
    trainer = Trainer(**TRAINER_KWARGS)
    trainer.fit(task, DataLoader(dataset or create_dataset("classification"), batch_size=6))
    trainer.save_checkpoint("task.ckpt")
    return Path("task.ckpt")


def assert_same_outputs(actual_task, expected_task, clips):
    actual = actual_task.eval()(clips)
    torch.testing.assert_close(actual, expected_task.eval()(clips), atol=0, rtol=0)


@pytest.mark.parametrize("task_name", TASK_NAMES)
def test_load_restores_task_of_plain_trainer(task_name):
    task = create_task(task_name)
    dataset = create_dataset(task_name)
    path = fit_and_save(task, dataset)
    rng_state = torch.get_rng_state()
    loaded_task = type(task).load_from_checkpoint(path)
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert loaded_task.class_names == task.class_names
    torch.testing.assert_close(loaded_task.state_dict(), task.state_dict(), atol=0, rtol=0)
    assert_same_outputs(loaded_task, task, dataset.tensors[0])


@pytest.mark.parametrize("optimizer_class", [torch.optim.SGD, TensorFlowRMSProp])
def test_load_restores_arguments_of_opaque_factories(optimizer_class):
    schedule = Schedule(0.2, "cosine", [Stage(frozen=("backbone.gru",)), Stage(2.0, rate=0.5)])
    task = create_task(
        "classification",
        backbone=FDMTNet(
            5, frames=3, spd=lambda *sizes: DMTNet(*sizes, kernel_size=3, eps=np.float64(1e-3))
        ),
        head=lambda channels, classes: ClipHead(channels, classes, "mean_max", dropout=0.25),
        regularizer=None,
        optimizer=lambda parameters: optimizer_class(parameters, lr=1e-4, momentum=0.5),
        schedule=schedule,
        vote="logits",
        label_smoothing=0.1,
    )
    clips = torch.rand(6, 3, 5, 3)
    path = fit_and_save(task, TensorDataset(clips, torch.arange(6) % 3))
    loaded_task = Classification.load_from_checkpoint(path)
    assert_same_outputs(loaded_task, task, clips)
    assert (loaded_task.head.pooling, loaded_task.head.dropout.p) == ("mean_max", 0.25)
    assert (loaded_task.vote, loaded_task.label_smoothing) == ("logits", 0.1)
    assert loaded_task.schedule == schedule
    optimizer = loaded_task.create_optimizer(loaded_task.parameters())
    assert type(optimizer) is optimizer_class
    assert (optimizer.defaults["lr"], optimizer.defaults["momentum"]) == (1e-4, 0.5)


@pytest.mark.parametrize(
    ("name", "create_value"),
    [
        ("backbone", TorchBatchNormBackbone),
        ("optimizer", lambda: partial(CustomOptimizer, lr=0.1)),
        ("head", lambda: lambda *sizes: nn.Sequential(ClipHead(*sizes))),
    ],
)
def test_load_requires_custom_class_as_argument(name, create_value):
    task = create_task("classification", **{name: create_value()})
    path = fit_and_save(task)
    with pytest.raises(InputError, match=f"custom {name}.*Pass `{name}`"):
        Classification.load_from_checkpoint(path)
    loaded_task = Classification.load_from_checkpoint(path, **{name: create_value()})
    assert_same_outputs(loaded_task, task, create_dataset("classification").tensors[0])


def test_load_does_not_construct_class_outside_allowlist():
    path = fit_and_save(create_task("classification"))
    checkpoint = torch.load(path)
    file_handler_spec = {"class_path": "logging.FileHandler", "init_args": {"filename": "created"}}
    checkpoint[MODEL_CONFIG_KEY]["init_args"]["backbone"] = file_handler_spec
    torch.save(checkpoint, path)
    with pytest.raises(InputError, match=r"logging\.FileHandler"):
        Classification.load_from_checkpoint(path)
    assert not Path("created").exists()


def test_load_rejects_pickled_objects():
    path = fit_and_save(create_task("classification"))
    torch.save(torch.load(path) | {"extra": Schedule()}, path)
    with pytest.raises(InputError, match="corrupt"):
        Classification.load_from_checkpoint(path)
    with pytest.raises(InputError, match="`weights_only` must be True"):
        Classification.load_from_checkpoint(path, weights_only=False)


def test_load_rejects_checkpoint_of_different_task():
    path = fit_and_save(create_task("classification"))
    with pytest.raises(InputError, match="of Classification, not of Segmentation"):
        Segmentation.load_from_checkpoint(path)


def test_load_omits_regularizer_only_if_not_strict():
    path = fit_and_save(create_task("classification"))
    with pytest.raises(InputError, match="do not match this model, starting at regularizer"):
        Classification.load_from_checkpoint(path, regularizer=None)
    loaded_task = Classification.load_from_checkpoint(path, regularizer=None, strict=False)
    assert loaded_task.regularizer is None


@pytest.mark.parametrize(
    "path",
    sorted(STORED_DIRECTORY.rglob("*.ckpt")),
    ids=lambda path: str(path.relative_to(STORED_DIRECTORY)),
)
def test_load_opens_stored_checkpoint(path):
    checkpoint = torch.load(path)
    is_pretraining = "lightning_modules.Pretraining" in checkpoint["motionfold"]["config"]
    task = (Pretraining if is_pretraining else Classification).load_from_checkpoint(path)
    torch.testing.assert_close(task.state_dict(), checkpoint["state_dict"], atol=0, rtol=0)


def test_load_restores_skeleton_sizes_of_run_with_and_without_model_config(tmp_path):
    root = tmp_path / "ntu"
    root.mkdir()
    write_ntu_skeletons(root)
    main(
        [
            "fit",
            "--config=configs/ntu60/f_dmtnet.yaml",
            f"--data.root={root}",
            "--data.frames=3",
            "--data.batch_size=2",
            "--model.backbone.spd.conv_channels=[1,1]",
            "--trainer.max_steps=1",
            "--test_after_fit=false",
            "--trainer.default_root_dir=run",
        ]
    )
    checkpoint = torch.load("run/checkpoints/last.ckpt")
    del checkpoint[MODEL_CONFIG_KEY]
    torch.save(checkpoint, "config_only.ckpt")
    tasks = [Classification.load_from_checkpoint(path) for path in ("run", "config_only.ckpt")]
    for task in tasks:
        assert (task.backbone.joints, task.backbone.frames, task.backbone.bodies) == (25, 3, 2)
    assert tasks[0].schedule == tasks[1].schedule
    assert_same_outputs(*tasks, torch.rand(2, 3, 50, 3))

"""CUDA graphs, fused optimizers and reduced precision."""

from copy import deepcopy
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from torch import nn
from torch.utils.data import DataLoader

from callbacks.precision import ReducedTrainingPrecision
from lightning_modules.acceleration import enable_fused_step, supports_cuda_graph
from lightning_modules.schedule import Schedule, Stage
from motionfold.backbones import PSTNet
from motionfold.heads import ClipHead
from motionfold.ops.precision import multiply_full_precision, use_tf32
from tests.helpers.tasks import TASK_NAMES, TRAINER_KWARGS, create_dataset, create_task

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class CustomLayer(nn.Identity):
    pass


def fit_on_cuda(task, task_name, **trainer_kwargs):
    """Train on batches of 5, 5 and 2 clips. Return whether a graph existed after each step."""
    is_captured = []

    def record_graph(trainer, task, *args):
        is_captured.append(bool(task._graphed_loss and task._graphed_loss.is_captured))

    torch.manual_seed(1)
    kwargs = TRAINER_KWARGS | {"accelerator": "cuda", "devices": 1, "max_epochs": 4}
    trainer = Trainer(
        **kwargs | trainer_kwargs, callbacks=LambdaCallback(on_train_batch_end=record_graph)
    )
    trainer.fit(task, DataLoader(create_dataset(task_name), batch_size=5))
    return is_captured


def assert_graph_matches_eager(task, task_name, atol=1e-5, **trainer_kwargs):
    eager_task = deepcopy(task)
    task._allows_cuda_graph = True
    initial_state = deepcopy(task.state_dict())
    assert all(fit_on_cuda(task, task_name, **trainer_kwargs))
    assert not any(fit_on_cuda(eager_task, task_name, **trainer_kwargs))
    torch.testing.assert_close(task.state_dict(), eager_task.state_dict(), atol=atol, rtol=1e-4)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(task.state_dict(), initial_state, atol=10 * atol, rtol=1e-4)


@requires_cuda
@pytest.mark.parametrize("task_name", TASK_NAMES)
def test_graph_training_matches_eager_training(task_name):
    task = create_task(task_name, optimizer=partial(torch.optim.SGD, lr=0.01))
    assert_graph_matches_eager(task, task_name)


@requires_cuda
def test_graph_supports_batch_norm_dropout_accumulation_and_frozen_stages():
    task = create_task(
        "classification",
        backbone=PSTNet(mid_channels=(8,) * 6, out_channels=(8,) * 6, strides="original_msr"),
        head=partial(ClipHead, norm="batch", dropout=0.3),
        optimizer=partial(torch.optim.SGD, lr=0.001),
        schedule=Schedule(stages=[Stage(frozen=("backbone",)), Stage()]),
    )
    assert_graph_matches_eager(task, "classification", atol=1e-4, accumulate_grad_batches=2)


@requires_cuda
def test_graph_uses_updated_weights_under_autocast():
    task = create_task("classification", optimizer=partial(torch.optim.SGD, lr=0.1))
    assert_graph_matches_eager(task, "classification", atol=2e-3, precision="bf16-mixed")


@requires_cuda
def test_full_precision_matmul_ignores_tf32():
    matrix = torch.randn(256, 256, device="cuda")
    expected = (matrix.double() @ matrix.double()).float()
    with use_tf32():
        assert (multiply_full_precision(matrix, matrix) - expected).abs().max() < 1e-4
        assert (matrix @ matrix - expected).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda task: None, True),
        (lambda task: setattr(task.trainer, "world_size", 2), False),
        (lambda task: setattr(task.trainer, "precision", "16-mixed"), False),
        (lambda task: task.backbone.add_module("custom", CustomLayer()), False),
        (lambda task: task.head.register_forward_hook(print), False),
    ],
)
def test_supports_cuda_graph_only_for_builtin_models_on_one_device(change, expected):
    model = create_task("classification")
    task = SimpleNamespace(
        device=torch.device("cuda"),
        trainer=SimpleNamespace(world_size=1, precision="32-true"),
        modules=model.modules,
        backbone=model.backbone,
        head=model.head,
    )
    change(task)
    assert supports_cuda_graph(task) == expected


@pytest.mark.parametrize(
    ("create_optimizer", "expected"),
    [
        (torch.optim.AdamW, True),
        (partial(torch.optim.AdamW, fused=False), False),
        (partial(torch.optim.SGD, foreach=True), None),
        (torch.optim.RMSprop, None),
    ],
)
def test_enable_fused_step_keeps_explicit_choices(create_optimizer, expected):
    optimizer = create_optimizer([nn.Parameter(torch.zeros(1))])
    enable_fused_step(optimizer)
    assert optimizer.param_groups[0].get("fused") is expected


def test_reduced_precision_applies_to_training_steps_only():
    task = create_task("classification")
    flags = set()

    def record_flag(stage):
        flags.add((stage, torch.backends.cuda.matmul.allow_tf32))

    task.head.register_forward_hook(
        lambda head, *args: record_flag("training" if head.training else "evaluation")
    )
    task.head.classifier.weight.register_hook(lambda gradient: record_flag("backward"))
    loader = DataLoader(create_dataset("classification"), batch_size=6)
    trainer = Trainer(**TRAINER_KWARGS, plugins=ReducedTrainingPrecision(bf16=False))
    trainer.fit(task, loader, loader)
    assert flags == {("training", True), ("backward", True), ("evaluation", False)}

"""Checks of the GPU code path that need no GPU.

Tensors on the meta device have no values, so reading one, which would synchronize a GPU, raises.
"""

from contextlib import nullcontext

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from motionfold.data.clips import Batch, ClipPreprocessor, preprocess_batch
from motionfold.datasets.kinect import KINECT_320_240
from motionfold_experiments import load_config
from motionfold_experiments.experiment import build_experiment

BATCH_SIZE = 8
NON_RECURRENT_RECIPES = [
    "msr/pstnet_motionpde",
    "msr/pstnet_pp_motionpde",
    "msr/pst_transformer_motionpde",
    "msr/p4transformer_motionpde",
    "msr/pptr_motionpde",
    "msr/sequential_pointnet_motionpde",
    "msr/laptop",
]
RECURRENT_RECIPES = ["msr/pointlstm_motionpde", "florence/f_dmtnet"]


@pytest.fixture(autouse=True)
def _disable_autocast(monkeypatch):
    """Replace `torch.autocast`, which does not support the meta device."""
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())


def find_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class DispatchRecorder(TorchDispatchMode):
    """Count operator calls, and record those that copy a non-scalar CPU tensor to the device."""

    def __init__(self):
        super().__init__()
        self.call_count = 0
        self.host_to_device_copies = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        output = operator(*args, **(kwargs or {}))
        self.call_count += 1
        has_cpu_input = any(
            tensor.is_cpu and tensor.ndim for tensor in find_tensors((args, kwargs))
        )
        if has_cpu_input and any(tensor.is_meta for tensor in find_tensors(output)):
            self.host_to_device_copies.append(operator)
        return output


def record_training_step(recipe, frame_count):
    """Run a forward and backward pass of `recipe` on the meta device; return the recorder."""
    config = load_config(f"configs/{recipe}.yaml", overrides={"data.frames": frame_count})
    with torch.device("meta"):
        experiment = build_experiment(config)
        clip_format = experiment.datamodule.clip_format
        zeros = torch.zeros(BATCH_SIZE, dtype=torch.int64)
        batch = Batch(
            clips=torch.empty(BATCH_SIZE, 3, frame_count, clip_format.sampled_point_count),
            labels=zeros,
            video_indices=zeros,
            start_indices=zeros,
            is_full_length=zeros.bool(),
            subject_indices=zeros,
            video_lengths=zeros,
            per_rank_batch_sizes=(BATCH_SIZE,),
            transforms=torch.empty(BATCH_SIZE, 3, 4),
            preprocessor=ClipPreprocessor(clip_format, KINECT_320_240),
        )
    with DispatchRecorder() as recorder:
        experiment.model.compute_losses(preprocess_batch(batch))["loss"].backward()
    return recorder


@pytest.mark.parametrize("recipe", NON_RECURRENT_RECIPES + RECURRENT_RECIPES)
def test_training_step_has_no_host_transfer_or_per_frame_loop(recipe):
    recorder = record_training_step(recipe, frame_count=8)
    assert recorder.host_to_device_copies == []
    if recipe in NON_RECURRENT_RECIPES:
        assert record_training_step(recipe, frame_count=16).call_count == recorder.call_count


def test_dispatch_recorder_detects_host_to_device_copy():
    device_tensor = torch.empty(3, device="meta")
    with DispatchRecorder() as recorder:
        torch.ones(3).to(device_tensor)
    assert recorder.host_to_device_copies


def test_meta_device_rejects_device_to_host_read():
    with pytest.raises(RuntimeError):
        torch.empty(3, device="meta").sum().item()


@pytest.mark.parametrize(
    "recipe",
    [
        "msr/pst_transformer",
        "msr/pptr",
        "msr/p4transformer",
        "msr/compact",
        "ntu60/pst_transformer",
    ],
)
def test_attention_inputs_meet_fused_kernel_requirements(recipe, monkeypatch):
    attention_inputs = []
    compute_attention = functional.scaled_dot_product_attention

    def record_attention_inputs(*qkv):
        attention_inputs.extend(qkv)
        return compute_attention(*qkv)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", record_attention_inputs)
    record_training_step(recipe, frame_count=8)
    assert attention_inputs
    for tensor in attention_inputs:
        assert tensor.ndim == 4
        assert tensor.stride(-1) == 1
        assert tensor.shape[-1] in range(8, 257, 8)
        assert tensor.dtype == torch.float32

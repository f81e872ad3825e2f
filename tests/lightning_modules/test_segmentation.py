import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from datamodules import HOI4D
from motionfold.backbones import PPTr, PSTTransformer
from motionfold.data.clips import preprocess_batch
from motionfold.data.transforms.augmentation import Augmentation
from motionfold.datasets.synthetic.depth import write_hoi4d
from motionfold.errors import InputError
from motionfold_experiments.cli.main import main
from tests.helpers.commands import get_cli_error, read_metrics


@pytest.fixture
def hoi4d_root(tmp_path):
    root = tmp_path / "data"
    root.mkdir()
    write_hoi4d(root, num_subjects=2, num_repetitions=1, num_frames=30, num_points=64)
    return root


def test_hoi4d_loads_complete_videos_scaled_about_first_center(hoi4d_root):
    datamodule = HOI4D(
        root=str(hoi4d_root), points=64, held_out=3, augmentation=Augmentation(scale=0.2)
    )
    split_indices = [list(videos) for videos in datamodule.splits.values()]
    assert split_indices == [[0, 1, 2, 3, 4], [5, 6, 7], [8, 9]]
    with h5py.File(hoi4d_root / "train2.h5") as file:
        points = file["pcd"][1]
        center = file["center"][1, 0]
        labels = file["label"][1]
    raw_batch = datamodule.create_clip_dataset("train")[3]
    scale = float(raw_batch.transforms[0, 0, 0])
    batch = preprocess_batch(raw_batch)
    assert 0.001 < abs(scale - 1) < 0.2
    np.testing.assert_allclose(batch.clips[0], (points - center) * scale + center, atol=1e-5)
    assert batch.labels[0].tolist() == labels.tolist()


def test_hoi4d_errors_name_invalid_file_or_option(hoi4d_root):
    with h5py.File(hoi4d_root / "train3.h5", "r+") as file:
        file["pcd"][1, 4, 0, 0] = np.nan
    with pytest.raises(InputError, match=r"train3\.h5, video 1"):
        HOI4D(root=str(hoi4d_root), points=64, held_out=1).create_clip_dataset("train")[5]
    with pytest.raises(InputError, match=r"`data\.held_out`"):
        HOI4D(root=str(hoi4d_root)).prepare_data()
    os.truncate(hoi4d_root / "train2.h5", 3000)
    with pytest.raises(InputError, match=r"train2\.h5 is truncated"):
        HOI4D(root=str(hoi4d_root)).prepare_data()


@pytest.mark.usefixtures("empty_working_directory")
def test_fit_evaluates_held_out_videos_and_predict_writes_leaderboard_file(hoi4d_root):
    fit_arguments = [
        "fit",
        "--config=configs/hoi4d/compact.yaml",
        f"--data.root={hoi4d_root}",
        "--data.points=64",
    ]
    run_flags = ["--trainer.max_epochs=1", "--trainer.default_root_dir=run", "--data.workers=1"]
    main([*fit_arguments, *run_flags])
    metrics = read_metrics("run")
    assert (metrics["val/frames"], metrics["partial"]) == (2 * 30, False)
    assert Path("run/figures/timelines.png").exists()
    assert Path("run/validation_pred.npy").exists()

    checkpoint_flag = "--ckpt_path=run/checkpoints/last.ckpt"
    main(["predict", checkpoint_flag, "--trainer.default_root_dir=out", "--data.batch_size=1"])
    predictions = np.load("out/pred.npy")
    assert (predictions.shape, predictions.dtype) == ((2, 30), np.int64)
    assert "no labels" in get_cli_error(main, ["test", checkpoint_flag])
    stride_flags = ["--model.backbone.temporal_stride=2", "--model.backbone.temporal_padding=[2,1]"]
    assert "temporal stride 1" in get_cli_error(main, [*fit_arguments, *stride_flags])


class TensorSizeRecorder(TorchDispatchMode):
    """Record the element count of the largest tensor that an operator returns."""

    max_element_count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        for value in result if isinstance(result, tuple | list) else [result]:
            if isinstance(value, torch.Tensor):
                self.max_element_count = max(self.max_element_count, value.numel())
        return result


@pytest.mark.parametrize("backbone_class", [PPTr, PSTTransformer])
def test_backbone_tensors_grow_linearly_with_frame_count(backbone_class):
    backbone = backbone_class(
        neighbours=2,
        spatial_stride=2,
        channels=8,
        depth=1,
        heads=2,
        head_channels=4,
        mlp_channels=8,
    )
    max_element_counts = []
    for frame_count in (50, 150):
        with TensorSizeRecorder() as recorder:
            backbone(torch.rand(1, frame_count, 32, 3)).features.sum().backward()
        max_element_counts.append(recorder.max_element_count)
    assert max_element_counts[1] <= 3.1 * max_element_counts[0]

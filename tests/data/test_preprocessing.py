"""Background removal and resampling of raw frames."""

import numpy as np
import pytest

from motionfold.data.transforms.preprocessing import PreprocessingConfig
from tests.helpers.custom_files import make_scene


@pytest.mark.parametrize(
    "options", [{"depth_range": (1, 2)}, {"crop_box": (-1, -1, 1, 1, 1, 2)}, {"background": 0.03}]
)
def test_preprocess_frames_removes_background(options):
    scene = make_scene()
    frames = PreprocessingConfig(unit=0.001, **options).preprocess_frames(1000 * scene)
    for actual, scene_frame in zip(frames, scene, strict=True):
        np.testing.assert_allclose(actual, scene_frame[6000:], atol=1e-5)


@pytest.mark.parametrize(
    ("fps", "resample_fps", "length", "expected"),
    [(30, 10, 10, [0, 3, 6, 9]), (20, 30, 4, [0, 1, 1, 2, 3, 3])],
)
def test_select_frame_indices_returns_nearest_frames(fps, resample_fps, length, expected):
    config = PreprocessingConfig(fps=fps, resample_fps=resample_fps)
    assert config.select_frame_indices(length) == expected

"""Classify many video files with an exported model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from motionfold.errors import InputError

if TYPE_CHECKING:
    from motionfold.inference.predictor import Prediction, Segment


def classify_files(
    model_directory: str | Path,
    paths: Sequence[str | Path],
    *,
    camera: tuple[float, float, float, float] | None = None,
    fps: float | None = None,
    unit: float | None = None,
    detect_segments: bool = False,
    threshold: float = 0.5,
    window: int | None = None,
    step: int | None = None,
) -> Iterator["Prediction | Segment"]:
    """Classify video files with an exported model, on a GPU if one is available.

    Args:
        model_directory: directory that export or import wrote.
        paths: video files, or directories of frames.
        camera: intrinsics fx, fy, cx and cy, if they differ from those of the training data.
        fps: frame rate of the files, for a model that resamples.
        unit: meters per unit of the files, if it differs from that of the training data.
        detect_segments: split long videos into labeled segments. A segmentation model always does.
        threshold: probability below which a segment has no action.
        window: frames per sliding window. By default the length that the model was trained on.
        step: frames between two windows. By default a quarter of the window.

    Yields:
        The prediction for each video, or each of its segments, as soon as it is computed.

    Raises:
        InputError: after all other files have been classified, if any file is invalid.
    """
    # Imported here, so that the command's help does not wait for PyTorch.
    import torch

    from motionfold.inference.model import load
    from motionfold.inference.predictor import classify, timeline

    model = load(model_directory)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    error_messages = []
    for path in paths:
        try:
            if detect_segments or model.task == "segmentation":
                yield from timeline(
                    model,
                    path,
                    threshold=threshold,
                    window=window,
                    step=step,
                    camera=camera,
                    fps=fps,
                    unit=unit,
                )
            else:
                yield from classify(model, path, camera=camera, fps=fps, unit=unit)
        except InputError as error:
            error_messages.append(str(error))
    if error_messages:
        raise InputError(" ".join(dict.fromkeys(error_messages)))

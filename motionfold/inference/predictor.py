"""Prediction on raw video files with an exported model, using the preprocessing of its training."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from motionfold.data.camera import Camera
from motionfold.data.clips import ClipDataset, PointClipFormat, preprocess_batch
from motionfold.data.store import InMemoryVideoStore
from motionfold.datasets.formats import DecodedVideo
from motionfold.errors import InputError
from motionfold.inference.inputs import (
    encode_input_frames,
    override_reader_config,
    read_input_videos,
)
from motionfold.inference.model import ExportedModel, load
from motionfold.inference.voting import aggregate_clip_logits

_MAX_POINTS_PER_BATCH = 2**16


@dataclass(frozen=True)
class Prediction:
    """The predicted class of a video.

    Attributes:
        recording: name of the video.
        label: name of the most probable class.
        probabilities: probability by class name, in descending order.
    """

    recording: str
    label: str
    probabilities: dict[str, float]

    def get_top_probabilities(self, max_class_count: int | None) -> dict[str, float]:
        """Return the `max_class_count` highest probabilities by class name, or all if None."""
        return dict(islice(self.probabilities.items(), max_class_count))

    def to_dict(self, max_class_count: int | None = None) -> dict[str, Any]:
        """Return the JSON record, with at most `max_class_count` probabilities."""
        return {
            "recording": self.recording,
            "label": self.label,
            "probabilities": self.get_top_probabilities(max_class_count),
        }


@dataclass(frozen=True)
class Segment:
    """A range of consecutive frames with the same predicted class.

    Attributes:
        recording: name of the video.
        start: zero-based index of the first frame in the file.
        stop: index after the last frame.
        label: name of the class, or None for no action.
        probability: mean over the frames of the highest class probability.
    """

    recording: str
    start: int
    stop: int
    label: str | None
    probability: float

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON record."""
        return {
            "recording": self.recording,
            "start": self.start,
            "stop": self.stop,
            "label": self.label,
            "probability": self.probability,
        }


class _FrameProbabilities(NamedTuple):
    frame_index: int
    probabilities: Tensor  # (classes,)


class _BufferedFrame(NamedTuple):
    frame_index: int
    points: np.ndarray
    window_probabilities: list[Tensor]  # One for each window that has contained the frame.

    def average_windows(self) -> _FrameProbabilities:
        mean = torch.stack(self.window_probabilities).mean(dim=0)
        return _FrameProbabilities(self.frame_index, mean)


def classify(
    folder: str | Path | ExportedModel,
    files: str | Path | Iterable[str | Path],
    camera: Sequence[float] | None = None,
    fps: float | None = None,
    unit: float | None = None,
) -> list[Prediction]:
    """Predict the class of each video by the vote of all its clips.

    Args:
        folder: an export directory, or a loaded model.
        files: one or more paths, each a video file or a directory of frames.
        camera: fx, fy, cx and cy of the depth images, if they differ from those of training.
        fps: frame rate of the files, if it differs from that of training and the model resamples.
        unit: meters per unit of the files, if it differs from that of training.
    """
    model = _resolve_model(folder)
    if model.task != "classification":
        raise InputError(
            f"classify requires a classification model, got a {model.task} model. Use "
            "motionfold.timeline to label frames."
        )
    description = model.description
    reader_config = override_reader_config(
        description.reader_config, camera=camera, fps=fps, unit=unit
    )
    paths = [files] if isinstance(files, str | Path) else files
    return [
        _classify_video(model, video)
        for path in paths
        for video in read_input_videos(Path(path), reader_config, description)
    ]


def timeline(
    folder: str | Path | ExportedModel,
    file: str | Path,
    threshold: float = 0.5,
    window: int | None = None,
    step: int | None = None,
    camera: Sequence[float] | None = None,
    fps: float | None = None,
    unit: float | None = None,
) -> Iterator[Segment]:
    """Segment a long video into actions with a sliding window.

    Segments are yielded while the file is read, and only one window of frames is buffered. The
    probabilities of a frame are the mean over the windows that contain it.

    Args:
        folder: an export directory, or a loaded model.
        file: a video file or a directory of frames.
        threshold: a frame whose highest probability is below this value has no action.
        window: number of frames that are classified as one video. The default is the span of a
            clip, or the median training video length for a model that samples entire videos.
        step: number of frames between windows. The default is a quarter of `window`.
        camera: fx, fy, cx and cy of the depth images, if they differ from those of training.
        fps: frame rate of the file, if it differs from that of training and the model resamples.
        unit: meters per unit of the file, if it differs from that of training.
    """
    model = _resolve_model(folder)
    if window is None:
        window = _get_default_window(model)
    if step is None:
        step = max(1, window // 4)
    _check_timeline_arguments(model, threshold, window, step)
    reader_config = override_reader_config(
        model.description.reader_config, camera=camera, fps=fps, unit=unit
    )
    preprocessing = reader_config.cleanup
    resampling_ratio = 1.0
    if preprocessing and preprocessing.resample_fps:
        resampling_ratio = (preprocessing.fps or 0) / preprocessing.resample_fps

    for video in read_input_videos(Path(file), reader_config, model.description):
        frames = _mark_gaps(_predict_frames(model, video, window, step), min_gap_length=window)
        yield from _group_segments(frames, video, model.class_names, threshold, resampling_ratio)


def _resolve_model(source: str | Path | ExportedModel) -> ExportedModel:
    model = source if isinstance(source, ExportedModel) else load(source)
    if model.head is None:
        raise InputError(
            "This export is a backbone with no head. Fine-tune it first, by passing it as "
            "`pretrained` to a training run."
        )
    return model


def _classify_video(model: ExportedModel, video: DecodedVideo) -> Prediction:
    frames = [points for _, points in encode_input_frames(video, model.description)]
    probabilities = aggregate_clip_logits(_compute_logits(model, frames, video.camera), model.vote)
    class_indices = probabilities.argsort(descending=True, stable=True).tolist()
    return Prediction(
        recording=video.name,
        label=model.class_names[class_indices[0]],
        probabilities={model.class_names[i]: float(probabilities[i]) for i in class_indices},
    )


@torch.inference_mode()
def _compute_logits(
    model: ExportedModel, frames: list[np.ndarray], camera: Camera | None
) -> Tensor:
    """Return the logits of all evaluation clips of the video `frames`, as float32 on the CPU."""
    dataset = ClipDataset(InMemoryVideoStore(frames, camera), {0: 0}, model.clip_format)
    batch_size = max(1, _MAX_POINTS_PER_BATCH // int(np.prod(model.clip_format.shape)))
    parameter = next(model.parameters())
    logits = []
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # As in training.
        for start in range(0, len(dataset), batch_size):
            batch = dataset.load_batch(range(start, min(start + batch_size, len(dataset))))
            clips = preprocess_batch(batch).clips.to(parameter)
            logits.append(model(clips).float().cpu())
    return torch.cat(logits)


def _get_default_window(model: ExportedModel) -> int:
    clip_format = model.clip_format
    if isinstance(clip_format, PointClipFormat) and not clip_format.whole_video:
        return clip_format.span
    return model.description.typical_frame_count


def _check_timeline_arguments(
    model: ExportedModel, threshold: float, window: int, step: int
) -> None:
    if window < 1:
        raise InputError(f"`window` must be at least 1, got {window}.")
    if not 1 <= step <= window:
        raise InputError(f"`step` must be between 1 and `window` ({window}), got {step}.")
    if not 0 <= threshold <= 1:
        raise InputError(f"`threshold` must be between 0 and 1, got {threshold}.")
    if model.task == "segmentation" and window != model.clip_format.span:
        raise InputError(
            f"`window` must equal the clip span ({model.clip_format.span} frames) for a "
            f"segmentation model, got {window}. Omit `window`."
        )


def _predict_frames(
    model: ExportedModel, video: DecodedVideo, window: int, step: int
) -> Iterator[_FrameProbabilities]:
    """Yield the probabilities of each frame after the last window that contains it."""
    frames = encode_input_frames(video, model.description)
    buffer: deque[_BufferedFrame] = deque()
    while new_frames := list(islice(frames, step if buffer else window)):
        buffer.extend(_BufferedFrame(index, points, []) for index, points in new_frames)
        while len(buffer) > window:
            yield buffer.popleft().average_windows()
        logits = _compute_logits(model, [frame.points for frame in buffer], video.camera)
        if model.task == "segmentation":
            probabilities = logits[0].softmax(dim=1)
        else:
            probabilities = aggregate_clip_logits(logits, model.vote).expand(len(buffer), -1)
        # The clip of a video that is shorter than the window is padded, so it has extra frames.
        for frame, frame_probabilities in zip(buffer, probabilities, strict=False):
            frame.window_probabilities.append(frame_probabilities)
    for frame in buffer:
        yield frame.average_windows()


def _mark_gaps(
    frames: Iterable[_FrameProbabilities], min_gap_length: int
) -> Iterator[_FrameProbabilities]:
    """Insert zero probabilities (no action) at the end of each long gap in the frame indices.

    A gap consists of frames without a skeleton, which the encoding omits.
    """
    previous_index = -1
    for frame in frames:
        gap_length = frame.frame_index - previous_index - 1
        if gap_length >= min_gap_length:
            yield _FrameProbabilities(frame.frame_index - 1, torch.zeros_like(frame.probabilities))
        yield frame
        previous_index = frame.frame_index


def _group_segments(
    frames: Iterable[_FrameProbabilities],
    video: DecodedVideo,
    class_names: Sequence[str],
    threshold: float,
    resampling_ratio: float,
) -> Iterator[Segment]:
    """Merge consecutive `frames` that have the same label into segments.

    `resampling_ratio` is the number of frames in the file per resampled frame.
    """

    def get_label(frame: _FrameProbabilities) -> str | None:
        max_probability = frame.probabilities.max()
        if max_probability and max_probability >= threshold:
            return class_names[int(frame.probabilities.argmax())]
        return None

    start = 0
    for label, segment_frames in groupby(frames, get_label):
        frame_count = 0
        probability_sum = 0.0
        for frame in segment_frames:
            frame_count += 1
            probability_sum += float(frame.probabilities.max())
        stop = round((frame.frame_index + 1) * resampling_ratio)
        if video.source_frame_count:
            stop = min(stop, video.source_frame_count)
        yield Segment(video.name, start, stop, label, probability_sum / frame_count)
        start = stop

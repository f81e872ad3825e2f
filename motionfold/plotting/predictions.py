"""Figures that compare predictions with ground-truth labels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from motionfold.plotting.labels import escape_label

_MAX_ANNOTATED_CLASSES = 40  # Larger confusion matrices show no counts.


def save_confusion_matrix(
    confusion: np.ndarray, class_names: list[str], unit: str, path: Path
) -> None:
    """Save an image of one confusion matrix.

    Args:
        confusion: counts (classes, classes), with a row for each true class.
        class_names: name of each class.
        unit: what the matrix counts, such as "videos".
        path: output image file. Its directory is created if necessary.
    """
    title = f"{confusion.trace()} of {confusion.sum()} {unit}"
    save_confusion_matrices({title: (confusion, class_names)}, path)


def save_confusion_matrices(
    matrices: Mapping[str, tuple[np.ndarray, list[str]]], path: Path
) -> None:
    """Save an image of vertically stacked confusion matrices.

    Args:
        matrices: by title, the counts (classes, classes) with a row for each true class, and the
            class names.
        path: output image file. Its directory is created if necessary.
    """
    max_class_count = max(len(class_names) for _, class_names in matrices.values())
    panel_size = min(3 + 0.25 * max_class_count, 40)
    figure = Figure(figsize=(panel_size, panel_size * len(matrices)), layout="constrained")
    panels = figure.subplots(len(matrices), squeeze=False)[:, 0]
    for axes, (title, (confusion, class_names)) in zip(panels, matrices.items(), strict=True):
        _plot_confusion_matrix(axes, confusion, class_names)
        axes.set(xlabel="predicted", ylabel="true", title=escape_label(title))
    _save_figure(figure, path)


def save_timelines(
    labels: list[np.ndarray],
    predictions: list[np.ndarray],
    video_names: list[str],
    class_names: list[str],
    path: Path,
) -> None:
    """Save an image with the true frame classes of each video above the predicted ones.

    Args:
        labels: true class indices (frames,) of each video.
        predictions: predicted class indices (frames,) of each video.
        video_names: name of each video.
        class_names: name of each class.
        path: output image file. Its directory is created if necessary.
    """
    class_indices = np.unique(np.concatenate([*labels, *predictions]))
    # tab20 alternates dark and light shades. Use the ten dark ones first.
    color_indices = np.arange(len(class_indices))
    colors = colormaps["tab20"]((2 * color_indices + color_indices // 10) % 20)
    figure = Figure(figsize=(10, 1.5 + 0.55 * len(video_names)), layout="constrained")
    panels = figure.subplots(len(video_names), sharex=True, squeeze=False)[:, 0]
    for axes, video_name, *rows in zip(panels, video_names, labels, predictions, strict=True):
        image = colors[np.searchsorted(class_indices, rows)]
        axes.imshow(image, aspect="auto", interpolation="nearest")
        axes.axhline(0.5, color="white")
        axes.set_yticks([0, 1], [escape_label(video_name), "predicted"])
    panels[-1].set(xlabel="frame", xlim=(-0.5, max(map(len, labels)) - 0.5))
    figure.legend(
        [Patch(color=color) for color in colors],
        [escape_label(class_names[class_index]) for class_index in class_indices],
        loc="outside upper center",
        ncols=7,
    )
    _save_figure(figure, path)


def _plot_confusion_matrix(axes: Axes, confusion: np.ndarray, class_names: list[str]) -> None:
    row_fractions = confusion / confusion.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(row_fractions, cmap="Blues", vmin=0, vmax=1)
    ticks = range(len(class_names))
    tick_labels = list(map(escape_label, class_names))
    axes.set_xticks(ticks, tick_labels, rotation=90)
    axes.set_yticks(ticks, tick_labels)
    if len(class_names) > _MAX_ANNOTATED_CLASSES:
        return
    for row, column in zip(*confusion.nonzero(), strict=True):
        count = confusion[row, column]
        color = "white" if row_fractions[row, column] > 0.5 else "black"
        font_size = 10 if count < 100 else 6
        axes.text(column, row, str(count), ha="center", va="center", color=color, size=font_size)


def _save_figure(figure: Figure, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)

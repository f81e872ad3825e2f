"""Charts of scores, curves and embeddings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from motionfold.plotting.labels import escape_label

_MAX_MARKED_POINTS = 11  # Longer curves have no markers.
_COLOR_COUNT = 10  # Length of matplotlib's color cycle.
_MARKERS = "os^Dv<>PXph*"


def plot_seed_scores(scores_by_name: Mapping[str, Sequence[float]]) -> Figure:
    """Plot a row for each entry of `scores_by_name`, with its scores in percent and their mean."""
    row_count = len(scores_by_name)
    figure = Figure(figsize=(9, 1 + 0.35 * row_count), layout="constrained")
    axes = figure.subplots()
    for row_index, scores in enumerate(scores_by_name.values()):
        axes.plot(scores, np.full(len(scores), row_index), "o", color="C0", alpha=0.5)
        axes.plot(np.mean(scores), row_index, "|", color="black", markersize=16, markeredgewidth=2)
    axes.set_yticks(range(row_count), list(map(escape_label, scores_by_name)))
    axes.set(xlabel="score, %", ylim=(row_count - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    return figure


def plot_curves(
    curves: Mapping[str, Mapping[str, Mapping[int, float] | Mapping[float, float]]],
    x_label: str = "step",
    y_label: str = "",
    share_y_axis: bool = False,
) -> Figure:
    """Plot line charts, with a panel for each title and a color for each name.

    Args:
        curves: `curves[name][title]` maps x values to y values.
        x_label: label of the x axes.
        y_label: label of the first y axis.
        share_y_axis: if True, all panels have the same y limits.
    """
    titles = list(dict.fromkeys(title for by_title in curves.values() for title in by_title))
    figure = Figure(figsize=(max(7, 4 * len(titles)), 4), layout="constrained")
    panels = figure.subplots(1, len(titles), sharey=share_y_axis, squeeze=False)[0]
    handles = {}
    for axes, title in zip(panels, titles, strict=True):
        for color_index, (name, by_title) in enumerate(curves.items()):
            if title in by_title:
                x_values, y_values = zip(*sorted(by_title[title].items()), strict=True)
                marker = "o" if len(x_values) <= _MAX_MARKED_POINTS else None
                lines = axes.plot(x_values, y_values, color=f"C{color_index}", marker=marker)
                handles[escape_label(name)] = lines[0]
        axes.set(title=escape_label(title), xlabel=x_label)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel(y_label)
    figure.legend(handles.values(), list(handles), loc="outside lower center", ncols=2)
    return figure


def plot_scaling(rows: Sequence[Sequence[Any]], cost_names: Sequence[str], title: str) -> Figure:
    """Plot costs against parameter values, with a row of panels for each parameter.

    Args:
        rows: measurements, each a parameter name, its value, and one number per cost.
        cost_names: axis label of each cost.
        title: title of the figure.
    """
    parameter_names = list(dict.fromkeys(row[0] for row in rows))
    figure = Figure(figsize=(4 * len(cost_names), 2.1 * len(parameter_names)), layout="constrained")
    panel_rows = figure.subplots(len(parameter_names), len(cost_names), squeeze=False)
    for panels, parameter_name in zip(panel_rows, parameter_names, strict=True):
        parameter_rows = [row for row in rows if row[0] == parameter_name]
        _, values, *cost_columns = zip(*parameter_rows, strict=True)
        for axes, cost_name, costs in zip(panels, cost_names, cost_columns, strict=True):
            axes.plot(values, costs, "o-")
            axes.set(xlabel=parameter_name, ylabel=cost_name, ylim=(0, 1.15 * max(costs)))
            axes.grid(alpha=0.3)
    figure.suptitle(title)
    return figure


def plot_embeddings(embeddings: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Plot two-dimensional embeddings of videos, colored by class.

    Args:
        embeddings: by panel title, the coordinates (V, 2) and the class name (V,) of each video.
    """
    figure = Figure(figsize=(5.5 * len(embeddings) + 2, 6.5), layout="constrained")
    class_names = sorted({label for _, labels in embeddings.values() for label in labels})
    panels = figure.subplots(1, len(embeddings), squeeze=False)[0]
    handles = {}
    for axes, (title, (coordinates, labels)) in zip(panels, embeddings.items(), strict=True):
        for class_index, class_name in enumerate(class_names):
            x_values, y_values = coordinates[labels == class_name].T
            marker = _MARKERS[class_index // _COLOR_COUNT % len(_MARKERS)]
            handles[escape_label(class_name)] = axes.scatter(
                x_values, y_values, s=16, alpha=0.8, color=f"C{class_index}", marker=marker
            )
        axes.set(title=escape_label(title), xticks=[], yticks=[])
    column_count = 1 + len(class_names) // 32
    figure.legend(
        handles.values(), list(handles), loc="outside right center", fontsize=8, ncols=column_count
    )
    return figure

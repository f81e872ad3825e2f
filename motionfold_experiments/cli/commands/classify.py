"""The `motionfold classify` command."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

from motionfold.errors import InputError
from motionfold_experiments.classification import classify_files
from motionfold_experiments.cli.arguments import parse_arguments, select_arguments

if TYPE_CHECKING:
    from motionfold.inference.predictor import Prediction, Segment


def run_command(arguments: list[str]) -> None:
    """Classify the files that `arguments` name, and print each result when it is computed."""
    kwargs = parse_arguments(
        "classify",
        (classify_files, print_results),
        arguments,
        positionals={"model_directory": "MODEL", "paths": "FILE"},
        flags={"max_class_count": "--top", "as_json": "--json", "detect_segments": "--timeline"},
        metavars={"camera": ("FX", "FY", "CX", "CY"), "max_class_count": "N"},
        skip=["results"],
    )
    results = classify_files(**select_arguments(classify_files, kwargs))
    print_results(results, **select_arguments(print_results, kwargs))


def print_results(
    results: "Iterable[Prediction | Segment]", max_class_count: int = 3, as_json: bool = False
) -> None:
    """Print predictions and segments.

    Args:
        results: the predictions or segments.
        max_class_count: number of most probable classes to print for each video.
        as_json: print one JSON object per line.
    """
    if max_class_count < 1:
        raise InputError(f"`max_class_count` must be at least 1, got {max_class_count}.")
    from motionfold.inference.predictor import Segment

    for result in results:
        if isinstance(result, Segment):
            text = json.dumps(result.to_dict()) if as_json else _format_segment(result)
        elif as_json:
            text = json.dumps(result.to_dict(max_class_count))
        else:
            text = _format_prediction(result, max_class_count)
        print(text, flush=True)


def _format_segment(segment: "Segment") -> str:
    # Segments are printed as they are computed, so the column widths are fixed.
    return (
        f"{segment.recording}  {segment.start:>6} to {segment.stop - 1:<6}  "
        f"{100 * segment.probability:6.2f}%  {segment.label or '(no action)'}"
    )


def _format_prediction(prediction: "Prediction", max_class_count: int) -> str:
    probabilities = prediction.get_top_probabilities(max_class_count)
    lines = (f"  {100 * probability:6.2f}%  {name}" for name, probability in probabilities.items())
    return "\n".join([prediction.recording, *lines])

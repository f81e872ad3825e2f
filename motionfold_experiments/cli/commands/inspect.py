"""The `motionfold inspect` command."""

from natsort import natsorted

from motionfold.diagnostics import BallQueryStatistics
from motionfold.utils.text_tables import Alignment, format_text_table
from motionfold_experiments.cli.arguments import parse_arguments
from motionfold_experiments.cli.messages import render_parameters
from motionfold_experiments.inspection import CountsBySplit, InspectionResult, inspect_dataset


def run_command(arguments: list[str]) -> None:
    """Inspect the dataset that `arguments` configure, and print the statistics and warnings."""
    kwargs = parse_arguments(
        "inspect",
        inspect_dataset,
        arguments,
        flags={"output_directory": "--output"},
        metavars={"output_directory": "DIR"},
    )
    print("\n\n".join(_format_sections(inspect_dataset(**kwargs))))


def _format_sections(result: InspectionResult) -> list[str]:
    lengths = result.lengths
    sections = [
        result.split_description,
        _format_counts("class", result.class_counts),
        _format_counts("subject", result.subject_counts),
        f"Frames: {lengths.minimum} to {lengths.maximum}, median {lengths.median}. A clip spans "
        f"{lengths.clip_span}; {lengths.short_video_count} videos are shorter.",
    ]
    if frame_size := result.frame_size:
        unit_name = "m" if frame_size.is_in_meters else "depth units"
        sections.append(f"A frame spans {frame_size.size:.3g} {unit_name}.")
    if background := result.background:
        sections.append(
            f"A frame has {background.point_count} points, which cover "
            f"{background.coverage_fraction:.0%} of their bounding rectangle.\n"
            f"{background.static_fraction:.0%} of the points are static."
        )
    if result.ball_queries:
        sections.append(_format_ball_queries(result.ball_queries))
    sections.append(f"Animation of the preprocessed clips: {result.animation_path}")
    warnings = [f"Warning: {render_parameters(warning)}" for warning in result.warnings]
    sections.append("\n".join(warnings) or "No problems found.")
    return sections


def _format_counts(column_name: str, counts_by_split: CountsBySplit) -> str:
    rows = [[column_name, *counts_by_split]]
    for name in natsorted(set().union(*counts_by_split.values())):
        rows.append([name, *(str(counts[name]) for counts in counts_by_split.values())])
    alignments: list[Alignment] = ["left"]
    alignments += ["right"] * len(counts_by_split)
    return format_text_table(rows, alignments)


def _format_ball_queries(layers: list[BallQueryStatistics]) -> str:
    header = ["layer", "radius", "points in radius", "neighbors", "filled"]
    rows = [
        [
            str(layer_number),
            f"{layer.tube_config.radius:.3g}",
            f"{layer.neighbor_count:.0f} of {layer.point_count}",
            str(layer.tube_config.num_neighbors),
            f"{layer.fill_fraction:.0%}",
        ]
        for layer_number, layer in enumerate(layers, start=1)
    ]
    table = format_text_table([header, *rows], ["right"] * len(header))
    return f"{table}\nSuggested first radius: {layers[0].suggested_radius:.2g}"

"""The `motionfold import` command."""

from motionfold_experiments.cli.arguments import parse_arguments
from motionfold_experiments.upstream_import import import_upstream_checkpoint


def run_command(arguments: list[str]) -> None:
    """Convert the checkpoint that `arguments` name, and print what was imported."""
    kwargs = parse_arguments(
        "import",
        import_upstream_checkpoint,
        arguments,
        positionals={"checkpoint_directory": "SOURCE", "output_directory": "DIR"},
        metavars={"class_names": "NAME"},
    )
    result = import_upstream_checkpoint(**kwargs)
    radius_text = f", radius {result.radius}" if result.radius else ""
    print(
        f"Imported {result.model_name} with {result.class_count} classes{radius_text}, for clips "
        f"of {result.clip_format.frames} x {result.clip_format.points} points, to "
        f"{result.output_directory}"
    )

"""Arguments of a run that takes a fraction of a second, and a snapshot of its files."""

from pathlib import Path

TINY_GRU = [
    "--config=configs/custom/gru.yaml",
    "--model.backbone.hidden_size=4",
    "--data.test_subjects=[ann]",
    "--trainer.max_epochs=1",
    "--trainer.enable_model_summary=false",
]


def read_tree(directory):
    """Return the content of each file under `directory`, and None for each subdirectory."""
    return {
        path.relative_to(directory): path.read_bytes() if path.is_file() else None
        for path in Path(directory).rglob("*")
    }

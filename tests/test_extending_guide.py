"""The code examples of docs/extending.md."""

import re
import shutil
from pathlib import Path

import pytest

from motionfold_experiments.cli.main import main
from tests.helpers.commands import REPOSITORY, TINY_CLIPS, read_metrics
from tests.helpers.custom_files import write_custom_video

pytestmark = pytest.mark.usefixtures("empty_working_directory")

TRAINING_FLAGS = [*TINY_CLIPS, "--trainer.max_epochs=1", "--trainer.default_root_dir=run"]


def find_code_block(language, substring):
    """Return the only code block of the guide in `language` that contains `substring`."""
    guide = (REPOSITORY / "docs" / "extending.md").read_text()
    blocks = re.findall(rf"```{language}\n(.*?)```", guide, re.DOTALL)
    (block,) = (block for block in blocks if substring in block)
    return block


def test_training_loop_example_backpropagates_to_motionpde():
    namespace = {}
    exec(find_code_block("python", ".backward()"), namespace)
    assert all(parameter.grad is not None for parameter in namespace["motionpde"].parameters())


def test_backbone_example_passes_check_and_trains(tiny_msr, monkeypatch):
    Path("my_backbone.py").write_text(find_code_block("python", "class PointMLP"))
    monkeypatch.syspath_prepend(".")
    exec(find_code_block("python", "check_backbone("), {})
    Path("recipe.yaml").write_text(find_code_block("yaml", "my_backbone."))
    main(["fit", "--config=recipe.yaml", f"--data.root={tiny_msr}", *TRAINING_FLAGS])
    assert not read_metrics("run")["partial"]


def test_dataset_example_trains(monkeypatch):
    Path("my_dataset.py").write_text(find_code_block("python", "(PointDataModule)"))
    monkeypatch.syspath_prepend(".")
    Path("lab").mkdir()
    for seed, name in enumerate(["wave_1", "clap_1", "wave_2", "clap_5"]):
        shutil.move(write_custom_video(Path("video"), "npy", seed), f"lab/{name}.npy")
    Path("recipe.yaml").write_text(find_code_block("yaml", "my_dataset."))
    main(["fit", "--config=recipe.yaml", "--data.root=lab", *TRAINING_FLAGS])
    assert read_metrics("run")["test/videos"] == 1

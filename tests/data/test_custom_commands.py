"""The fit, test and inspect commands on custom data."""

import re
from pathlib import Path

import numpy as np
import pytest

from motionfold.data.readers.joint_tables import read_joint_table
from motionfold_experiments.cli.main import main
from tests.helpers.commands import get_cli_error, read_metrics
from tests.helpers.custom_files import make_scene, write_custom_dataset, write_custom_video

pytestmark = pytest.mark.usefixtures("empty_working_directory")


def run_inspect(capsys, recipe, *flags):
    main(["inspect", f"--config=configs/{recipe}.yaml", "--output=inspection", *flags])
    assert Path("inspection/clips.gif").stat().st_size
    return capsys.readouterr().out


def test_segmentation_scores_each_frame_once_for_any_video_length():
    root = write_custom_dataset(Path("data"), "npy")
    flags = ["--data.frames=13", "--data.points=32", "--data.test_subjects=[ann]"]
    flags += [f"--data.root={root}", "--trainer.max_epochs=1", "--trainer.default_root_dir=run"]
    main(["fit", "--config=configs/custom/segmentation.yaml", *flags])
    metrics = read_metrics("run")
    assert metrics["test/frames"] == 12 + 16
    assert metrics["test/per_class"]["rest"]["frames"] == 8


def test_fit_accepts_unlabeled_videos_only_for_pretraining():
    for seed in range(5):
        write_custom_video(Path(f"data/video{seed}"), "npy", seed)
    flags = ["--data.root=data", "--data.points=32", "--trainer.max_epochs=1"]
    error = get_cli_error(main, ["fit", "--config=configs/custom/compact.yaml", *flags])
    assert "no labels" in error
    main(["fit", "--config=configs/custom/compact_pretrain.yaml", *flags])
    assert read_metrics(next(Path("runs").iterdir()))["probe/videos"] == 5


def test_leakage_check_identifies_videos_by_content_instead_of_name():
    root = write_custom_dataset(Path("data"), "csv")
    flags = ["--config=configs/custom/gru.yaml", "--data.root=data", "--trainer.max_epochs=1"]
    main(["fit", *flags, "--data.test_subjects=[ann]", "--trainer.default_root_dir=run"])

    # List the same files under other names, without the frame_labels column.
    manifest = re.sub(r"\n(clap|wave)/", r"\ndata/\1/", (root / "manifest.csv").read_text())
    Path("renamed.csv").write_text(re.sub(",[^,]*\n", "\n", manifest))
    test_command = ["test", "--ckpt_path=run", "--data.test_subjects=[bo]"]
    assert "was trained on 2" in get_cli_error(main, [*test_command, "--data.root=renamed.csv"])

    # Store other videos under the names of the training videos.
    for seed, label in enumerate(["clap", "wave"], 20):
        write_custom_video(root / label / "bo", "csv", seed, frame_count=13)
    main(test_command)


def test_inspect_warns_of_millimeters_and_fit_rejects_them(capsys):
    root = write_custom_dataset(Path("data"), "csv")
    assert "No problems found" in run_inspect(capsys, "custom/gru", "--data.root=data")
    for path in root.glob("*/*.csv"):
        joints, _ = read_joint_table(path)
        np.savetxt(path, 3000 * joints.reshape(-1, 15))
    output = run_inspect(capsys, "custom/gru", "--data.root=data")
    assert "millimeters, set --data.cleanup.unit to 0.001" in output
    error = get_cli_error(main, ["fit", "--config=configs/custom/gru.yaml", "--data.root=data"])
    assert "not in meters" in error


def test_inspect_warns_of_small_radius_and_background(capsys):
    assert "No problems found" in run_inspect(capsys, "demo")
    assert "0.03 is too small" in run_inspect(capsys, "demo", "--model.backbone.radius=0.03")
    Path("data/roll").mkdir(parents=True)
    np.save("data/roll/video.npy", make_scene(24))
    assert "include their background" in run_inspect(capsys, "custom/compact", "--data.root=data")

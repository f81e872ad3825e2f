"""The studies, and the computations that they use."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import cdist

from motionfold import MotionPDE
from motionfold.backbones import Encoding
from motionfold.data.transforms.noise import replace_with_noise
from motionfold.layers.reconstruction import ReconstructionDecoder, compute_chamfer_distance
from motionfold_experiments.cli.main import main
from motionfold_experiments.studies.confusion import run_confusion_study
from motionfold_experiments.studies.efficiency import measure_cost
from motionfold_experiments.studies.response import compute_point_response
from tests.helpers.commands import TINY_COMPACT, get_cli_error, read_metrics

# Matplotlib would parse the second name as math.
RUN_FLAGS = {"baseline": ["--model.regularizer=null"], "with $x$": []}


@pytest.fixture(scope="module")
def run_directories(tiny_msr, tmp_path_factory):
    parent_directory = tmp_path_factory.mktemp("runs")
    for name, flags in RUN_FLAGS.items():
        directory_flag = f"--trainer.default_root_dir={parent_directory / name}"
        main(["fit", *TINY_COMPACT, f"--data.root={tiny_msr}", directory_flag, *flags])
    return [parent_directory / name for name in RUN_FLAGS]


def run_study_command(study_name, run_directories, *flags):
    """Run a study, assert that it writes a non-blank figure, and return its output directory."""
    main(["study", study_name, *map(str, run_directories), *flags])
    output_directory = run_directories[0].parent / "studies" / study_name
    figure_name = "scaling.png" if study_name == "efficiency" else f"{study_name}.png"
    assert np.asarray(Image.open(output_directory / figure_name)).std() > 5
    return output_directory


def read_study_csv(output_directory):
    path = output_directory / f"{output_directory.name}.csv"
    return list(csv.DictReader(path.read_text().splitlines()))


def test_noise_study_matches_test_score_without_noise(run_directories):
    flags = ["--shares", "0.5", "--levels", "0.1", "0.2"]
    rows = read_study_csv(run_study_command("noise", run_directories, *flags))
    assert len(rows) == 6
    assert int(rows[0]["correct"]) == read_metrics(run_directories[0])["test/correct_videos"]


def test_response_study_writes_animation_that_report_embeds(run_directories):
    output_directory = run_study_command("response", run_directories, "--videos", "High Arm Wave")
    assert Image.open(output_directory / "response.gif").n_frames == 4
    assert np.load(output_directory / "response.npz")["values_1"].shape == (4, 64)
    parent_directory = run_directories[0].parent
    main(["report", str(parent_directory), f"--output={parent_directory}/report"])
    assert "data:image/gif" in Path(parent_directory, "report/report.html").read_text()


def test_response_study_rejects_unknown_video(run_directories):
    message = get_cli_error(main, ["study", "response", str(run_directories[0]), "--videos=x"])
    assert "no test video or class" in message


def test_reconstruction_study_writes_one_row_per_run(run_directories):
    rows = read_study_csv(run_study_command("reconstruction", run_directories, "--epochs=1"))
    assert [row["run"] for row in rows] == list(RUN_FLAGS)


def test_confusion_study_counts_every_test_video(run_directories):
    rows = read_study_csv(run_study_command("confusion", run_directories))
    assert sum(int(row["count"]) for row in rows) == 8


def test_confusion_study_returns_matrix_of_run(run_directories, tmp_path):
    result = run_confusion_study(run_directories[:1], run_names=["a"], output_directory=tmp_path)
    (confusion,) = result.data
    assert confusion.run_name == "a"
    assert confusion.counts.tolist() == read_metrics(run_directories[0])["test/confusion"]
    assert (tmp_path / "confusion.png").exists()


def test_embedding_study_writes_one_row_per_run_and_video(run_directories):
    assert len(read_study_csv(run_study_command("embedding", run_directories))) == 8


def test_efficiency_study_measures_each_submodule(run_directories):
    rows = read_study_csv(run_study_command("efficiency", run_directories, "--repeats=1"))
    assert [row["part"] for row in rows] == ["backbone", "head", "backbone", "head", "regularizer"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["noise", "run", "--shares", "0"], "--shares must be greater than 0 and at most 1"),
        (["embedding", "run", "--clips=0"], "--clips must be at least 1, got 0"),
        (["confusion", "a", "b", "--names", "x", "x"], "--names must have 2 distinct names"),
        (["confusion", "configs/demo.yaml"], "requires trained runs"),
    ],
)
def test_study_rejects_invalid_arguments(arguments, expected_message):
    assert expected_message in get_cli_error(main, ["study", *arguments])


def test_replace_with_noise_changes_exact_fraction_of_each_frame():
    clips = 10 + torch.rand(3, 5, 100, 3)
    noisy_clips = replace_with_noise(clips, 0.29, 0.05, torch.Generator().manual_seed(0))
    is_replaced = (noisy_clips != clips).any(dim=3)
    assert (is_replaced.sum(dim=2) == 29).all()
    assert float(noisy_clips[is_replaced].std()) == pytest.approx(0.05, rel=0.1)
    assert not torch.equal(is_replaced[:, 0], is_replaced[:, 1])


def test_chamfer_distance_matches_scipy_and_passes_gradcheck():
    first = torch.randn(2, 40, 3, requires_grad=True)
    second = torch.randn(2, 25, 3)
    squared_distances = [
        cdist(first_points.detach(), second_points, "sqeuclidean")
        for first_points, second_points in zip(first, second, strict=True)
    ]
    expected = [
        matrix.min(axis=0).mean() + matrix.min(axis=1).mean() for matrix in squared_distances
    ]
    np.testing.assert_allclose(
        compute_chamfer_distance(first, second).detach(), expected, rtol=1e-5
    )
    inputs = (first[:1, :6].double(), second[:1].double())
    assert torch.autograd.gradcheck(compute_chamfer_distance, inputs)


@pytest.mark.parametrize("feature_shape", [(24, 32, 8), (6, 128, 8), (3, 1, 8)])
def test_reconstruction_decoder_returns_clip_shape(feature_shape):
    decoder = ReconstructionDecoder(feature_shape, (24, 100))
    assert decoder(torch.randn(2, *feature_shape)).shape == (2, 24, 100, 3)
    assert sum(isinstance(layer, torch.nn.ConvTranspose1d) for layer in decoder.layers) == 3


def test_point_response_is_maximal_at_anchor_with_largest_features():
    clips = torch.rand(1, 2, 50, 3)
    features = torch.ones(1, 2, 5, 4)
    features[0, 1, 3] = 9
    responses = compute_point_response(clips, Encoding(features, clips[:, :, :5]))
    assert int(responses.argmax()) == 50 + 3


def test_motionpde_cost_matches_table_vi():
    cost = measure_cost(MotionPDE(2048), torch.randn(1, 24, 64, 2048), repeat_count=1)
    assert round(cost.million_parameters, 2) == 0.54
    assert round(cost.giga_multiply_adds, 2) == 0.81

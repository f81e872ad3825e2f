"""Farthest point sampling, ball query and kNN, on every backend."""

import pytest
import torch
from scipy.spatial import KDTree

from motionfold import ops
from motionfold.errors import InputError
from motionfold.ops import reference
from tests.helpers.oracles import Oracle


@pytest.mark.parametrize(
    "key", ["fps/idx", "fps_ties/idx_lowest", "fps_origin/idx", "fps_exhausted/idx_lowest"]
)
def test_farthest_point_sample_matches_upstream_kernel(key, device):
    oracle = Oracle("operators", torch.float32)
    points = oracle[key.split("/")[0] + "/xyz"].to(device)
    expected = oracle[key]
    assert torch.equal(ops.farthest_point_sample(points, expected.shape[1]).cpu(), expected)


@pytest.mark.parametrize("case", ["ball", "ball_edge", "knn"])
def test_neighbor_search_matches_upstream_kernel(case, device):
    oracle = Oracle("operators", torch.float32)
    find_neighbors = ops.knn if case == "knn" else ops.ball_query
    points = oracle[f"{case}/xyz"].to(device)
    queries = oracle[f"{case}/queries"].to(device)
    actual = find_neighbors(points, queries, **oracle.config[case])
    assert torch.equal(actual.cpu(), oracle[f"{case}/idx"])


@pytest.mark.parametrize("has_ties", [False, True], ids=["no_ties", "ties"])
@pytest.mark.parametrize(
    ("point_count", "query_count", "k"), [(1, 2, 1), (7, 5, 7), (129, 19, 9), (300, 3, 70)]
)
def test_search_matches_reference_at_unaligned_sizes(point_count, query_count, k, has_ties, device):
    points = torch.rand(2, point_count, 3)
    queries = torch.rand(2, query_count, 3)
    if has_ties:
        points = (points * 4).floor() / 4
        queries = (queries * 4).floor() / 4
    device_points = points.to(device)
    device_queries = queries.to(device)

    sample_indices = ops.farthest_point_sample(device_points, query_count)
    assert torch.equal(sample_indices.cpu(), reference.farthest_point_sample(points, query_count))
    nearest_indices = ops.knn(device_points, device_queries, k)
    assert torch.equal(nearest_indices.cpu(), reference.knn(points, queries, k))
    for radius in (0.1, 0.5):
        ball_indices = ops.ball_query(device_points, device_queries, radius, k + 2)
        assert torch.equal(ball_indices.cpu(), reference.ball_query(points, queries, radius, k + 2))


def test_search_matches_kd_tree_on_large_cloud():
    points = torch.rand(3000, 3)
    queries = torch.rand(700, 3)
    tree = KDTree(points)
    assert ops.knn(points, queries, 20).tolist() == tree.query(queries, 20)[1].tolist()
    balls = tree.query_ball_point(queries, 0.1, return_sorted=True)
    expected = [(ball + (ball[:1] or [0]) * 12)[:12] for ball in balls]
    assert ops.ball_query(points, queries, 0.1, 12).tolist() == expected


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_search_returns_valid_indices_for_non_finite_points(device):
    points = torch.rand(2, 40, 3, device=device)
    points[0, ::3] = torch.nan
    points[1, ::5] = torch.inf
    for indices in (
        ops.farthest_point_sample(points, 9),
        ops.ball_query(points, points[:, :6], 0.5, 4),
        ops.knn(points, points[:, :6], 35),
    ):
        assert 0 <= indices.min() <= indices.max() < 40


def sample_points_on_two_threads(clouds):
    torch.set_num_threads(2)
    return ops.farthest_point_sample(clouds, 8)


@pytest.mark.usefixtures("restore_thread_count")
def test_kernels_run_in_loader_workers_after_running_in_parent_process():
    batches = list(torch.rand(2, 4, 50, 3))
    expected = [sample_points_on_two_threads(clouds) for clouds in batches]
    loader = torch.utils.data.DataLoader(
        batches,
        batch_size=None,
        num_workers=1,
        collate_fn=sample_points_on_two_threads,
        timeout=120,
    )
    torch.testing.assert_close(list(loader), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.farthest_point_sample(torch.rand(2, 3, 8), 2), r"\(\.\.\., N, 3\)"),
        (lambda: ops.farthest_point_sample(torch.rand(8, 3), 0), "`count` must be at least 1"),
        (lambda: ops.knn(torch.rand(4, 3), torch.rand(2, 3), 5), r"`k` .* \(4\), got 5"),
        (lambda: ops.knn(torch.rand(2, 4, 3), torch.rand(3, 4, 3), 1), "leading dimensions"),
        (lambda: ops.ball_query(torch.rand(4, 3), torch.rand(2, 3), -1, 2), "must be positive"),
    ],
)
def test_search_rejects_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()

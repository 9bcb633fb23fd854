import numpy as np
import pytest
import torch
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance
from scipy import ndimage

from common.reporting.metrics import score
from common.reporting.scores import METRICS, means
from common.reporting.tables import Table


def test_two_parallel_plates():
    a, b = np.zeros((2, 8, 8, 8), bool)
    a[2:6, 2:6, 1], b[2:6, 2:6, 4] = True, True
    expected = {"dice": 0} | {f"{m}_{unit}": d for m in ("asd", "hd", "hd95") for unit, d in (("mm", 15), ("vox", 3))}
    assert score(a, b, (1, 1, 5)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_blobs_agree_with_monais_metrics(seed):
    a, b = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 20, 20, 10)), (0, 2, 2, 2)) > 0
    pair, spacing = [torch.from_numpy(x)[None, None] for x in (a, b)], (0.5, 0.7, 3.0)
    scores = score(a, b, spacing)
    assert scores["dice"] == pytest.approx(2 * (a & b).sum() / (a.sum() + b.sum()))
    assert scores["asd_mm"] == pytest.approx(
        compute_average_surface_distance(*pair, True, True, spacing=spacing).item()
    )
    assert scores["hd_vox"] == pytest.approx(compute_hausdorff_distance(*pair, True).item())
    assert scores["hd95_mm"] == pytest.approx(
        compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing).item()
    )


def test_an_empty_prediction_scores_zero_and_the_means_say_what_they_leave_out(tmp_path):
    full, empty = np.ones((3, 3, 3), bool), np.zeros((3, 3, 3), bool)
    table = Table(tmp_path / "metrics.csv", METRICS)
    table.write({"class": "organ"} | score(a, b, (1, 1, 1)) for a, b in [(full, full), (empty, full), (empty, empty)])
    mean = means(table)[0]
    assert (mean["dice"], mean["rows"], mean["rows_in_dice"], mean["rows_in_distances"]) == (0.5, 3, 2, 1)
    assert mean["left_out"] == "1 absent from both; 1 empty prediction"

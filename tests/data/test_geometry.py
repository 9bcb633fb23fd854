from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from common.data.geometry import Slicing


@pytest.mark.parametrize("seed", range(12))
def test_the_models_grid_keeps_every_point_in_place_and_is_never_mirrored(seed, model):
    rng = np.random.default_rng(seed)
    order = rng.permutation(3)
    shape, spacing = np.r_[rng.integers(40, 90, 2), 5][order], np.r_[rng.uniform(0.7, 3, 2), 9][order]
    rotation = Rotation.random(random_state=seed).as_matrix() * rng.choice([-1, 1], 3)
    affine = nib.affines.from_matvec(rotation * spacing, rng.normal(size=3))
    grid = model.card.find_grid(affine, shape := tuple(shape.tolist()))
    _, placement = model.card.to_grid(torch.rand(1, *shape), affine)

    def positions(affine, shape):
        return torch.from_numpy(nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, 3))).movedim(3, 0)

    original = positions(affine, shape)
    moved = grid.pad(grid.resample(grid.slicing.apply(original)))
    error = (moved - positions(placement.grid_affine, moved.shape[1:])).abs()
    (top, left, _), (rows, columns, _) = grid.margins, grid.resampled
    assert (
        error[:, top : top + rows, left : left + columns].quantile(0.8) < 0.1
    )  # mm; the rest is the edge, where interpolation clamps
    assert (placement.to_file(moved) - original).abs().quantile(0.7) < 0.1
    assert moved.shape[3] == 5
    assert np.linalg.det(placement.grid_affine) * np.linalg.det(model.card.frame) > 0


def test_a_near_isotropic_scan_is_sliced_like_the_training_scans(model):
    coronal = replace(model.card, frame=[[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    affine = np.diag([1.0, 1, 1.3, 1])
    assert model.card.find_grid(affine, (50, 60, 70)).native[2] == 70
    assert coronal.find_grid(affine, (50, 60, 70)).native[2] == 60


def test_a_steep_double_oblique_stack_keeps_its_slices_and_its_way_up():
    tilted = Rotation.from_euler("yx", [55, 20], degrees=True).as_matrix() * [1, 1, 8]
    assert Slicing.find(nib.affines.from_matvec(tilted), (64, 64, 9), np.eye(3)) == Slicing((0, 1, 2), (1, 1, 1))

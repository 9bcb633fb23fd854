import torch

from common.adaptation.tags import estimate_tags


def test_a_stray_blob_does_not_tag_its_slice_and_an_unseen_class_is_absent():
    masks = torch.zeros(10, 3, 20, 20, dtype=torch.bool)
    masks[2:6, 1, 5:13, 5:13] = True
    masks[8, 1, :5, :5] = True
    tags = estimate_tags(masks, torch.tensor([0.75, 0.15, 0.1]))
    assert tags[:, 1].nonzero().flatten().tolist() == [2, 3, 4, 5]
    assert not tags[:, 2].any()


def test_a_short_gap_is_filled_and_a_long_one_is_not():
    masks = torch.zeros(30, 2, 20, 20, dtype=torch.bool)
    masks[[1, 2, 4, 5, 25, 26], 1, 5:13, 5:13] = True
    assert estimate_tags(masks, torch.tensor([0.85, 0.15]))[:, 1].nonzero().flatten().tolist() == [
        1,
        2,
        3,
        4,
        5,
        25,
        26,
    ]

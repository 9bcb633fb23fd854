"""Hold a windowed network's mask to the tags and moments, one connected piece at a time.

Such a network cannot tell where in the scan it is, so no change of its scales and biases removes a look-alike of the
structure. Leaving that piece out lowers the same loss.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from ..data.voxel_set import VoxelSet
from ..losses import Targets, Term
from ..models.prediction import NEVER, Odds, Prediction, Region
from ..shape import widened

TRIED = 32  # of a class's pieces, the largest first


def drop_pieces(prediction: Prediction, terms: Sequence[Term], targets: Targets, stride: int) -> Prediction:
    """Each class keeps its largest piece on the tagged slices, then any that does not raise the tagged terms."""
    terms = [term for term in terms if term.tagged]
    odds = {
        k: pruned
        for k, region in prediction.regions.items()
        if terms and len(region.mask) and (pruned := _prune(region, terms, targets.against_rest(k), stride))
    }
    return prediction.replacing(odds) if odds else prediction


def _prune(region: Region, terms: Sequence[Term], targets: Targets, stride: int) -> Odds | None:
    shape = region.mask.shape
    box, tagged = widened(region.mask.box, 1, shape), targets.present[:, 1].cpu().numpy()
    pieces, count = ndimage.label(region.mask.dense(box))
    sizes, on_tags = (np.bincount(x.ravel(), minlength=count + 1) for x in (pieces, pieces[tagged[box[0]]]))
    spans = [found[0] for found in ndimage.find_objects(pieces)]
    # Whole slices at the stride, as the loop's loss sees them.
    part = pieces[:, -box[1].start % stride :: stride, -box[2].start % stride :: stride]
    top, left, rows, columns = (math.ceil(n / stride) for n in (box[1].start, box[2].start, *shape[1:]))
    seen = np.pad(part, ((0, 0), (top, rows - top - part.shape[1]), (left, columns - left - part.shape[2])))

    def loss(kept: list[int], span: slice) -> float:
        mask = torch.from_numpy(np.isin(seen[span], kept)).to(targets.prior)
        expected = targets[torch.arange(span.start, span.stop) + box[0].start]
        return float(sum(term(torch.stack([1 - mask, mask], 1), expected) for term in terms))

    kept, dropped = [1 + int(on_tags[1:].argmax())] if on_tags[1:].any() else [], list[int]()
    for piece in [n for n in (1 + np.argsort(-sizes[1:], kind="stable")[:TRIED]).tolist() if n not in kept]:
        (dropped if loss([*kept, piece], spans[piece - 1]) > loss(kept, spans[piece - 1]) else kept).append(piece)
    if not dropped:
        return None
    gone = np.isin(pieces, dropped)
    gone |= ndimage.binary_dilation(gone) & (pieces == 0)  # its fringe too, or resampling could bring that back
    listed = VoxelSet.from_box(shape, box, gone).holds(region.voxels.index)
    return Odds(region.voxels, np.where(listed, NEVER, region.logits))

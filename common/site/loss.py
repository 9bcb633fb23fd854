"""Cross-entropy and Dice, where each window's classes are trusted to different degrees."""

import torch.nn.functional as F
from torch import Tensor


def trusted_loss(logits: Tensor, labels: Tensor, members: Tensor, trust: Tensor, *, overlapping: bool) -> Tensor:
    """A class with no trust is neither taught where the label has it, nor punished where the label has nothing.

    Args:
        logits: (B, channels, ...).
        labels: (B, 1, ...) indices into `members`, of which the last marks unlabelled voxels.
        members: (B, indices, classes).
        trust: (B, classes).
    """
    logits, index = logits.flatten(2), labels.flatten(2).long()
    known = index < members.shape[1] - 1
    truth, weights = members.mT.gather(2, index.expand(-1, members.shape[2], -1)), trust[:, :, None] * known
    if overlapping:
        probs, entropy = logits.sigmoid(), F.binary_cross_entropy_with_logits(logits, truth, weights)
    else:
        logs = logits.log_softmax(1)
        probs, index = logs[:, 1:].exp(), index * known
        at_stake = (index - 1).where(index > 0, logits[:, 1:].max(1, keepdim=True).indices)
        entropy = -(logs.gather(1, index) * weights.gather(1, at_stake)).mean()
    probs = weights * probs
    both, total = (probs * truth).sum((0, 2)), (probs + weights * truth).sum((0, 2))
    return entropy + (trust.amax(0) * (1 - (2 * both + 1) / (total + 1))).mean()

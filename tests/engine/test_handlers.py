import torch
from ignite.engine import Engine

from common import MomentEstimator, Targets
from common.engine.loop import Run


def test_the_target_is_the_mean_over_the_hard_masks_that_are_large_enough():
    probs = torch.zeros(3, 3, 10, 10)
    probs[:, 0] = 0.5
    probs[0, 1, 0:3, 0:3] = 0.6
    probs[1, 1, 4:9, 2:7] = 0.9
    probs[2, 1, 8:, 8:] = 1.0  # 4 pixels, under half of the prior's 10
    targets = Targets(torch.tensor([0.8, 0.1, 0.1]), torch.ones(3, 3, dtype=torch.bool))
    engine = Engine(lambda _, batch: {"probs": probs[batch], "slices": batch})
    engine.state.run = Run(None, None, targets)
    MomentEstimator("centroid").attach(engine)
    engine.run([torch.tensor([0, 2]), torch.tensor([1])])
    torch.testing.assert_close(targets.moments["centroid"][1], torch.tensor([(1 + 6) / 2, (1 + 4) / 2]))
    assert targets.moments["centroid"][2].isnan().all()

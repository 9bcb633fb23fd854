"""Train two 3D networks with stock MONAI code, and wrap them as third-party bundles for `--source_bundle`.

Of this project, they use only the choice of arithmetic, and the priors files that are measured afterwards.

python -m tests.benchmarks.stock DATA WORK
"""

from pathlib import Path

import fire
import torch
from monai import transforms as T
from monai.bundle import ConfigParser
from monai.data import CacheDataset, DataLoader
from monai.losses import DiceCELoss, DiceLoss
from monai.utils import set_determinism

from common.cli.priors import priors
from common.engine.precision import precision

from ..zoo import preprocessing, write_bundle
from .measure import DEVICE

STOCK = {
    "unet_instance_softmax": {
        "cohort": "prostate/runmc_train",
        "network": {
            "_target_": "UNet",
            "spatial_dims": 3,
            "in_channels": 1,
            "out_channels": 2,
            "channels": [16, 32, 64, 128],
            "strides": [[2, 2, 1], 2, 2],
            "num_res_units": 2,
        },
        "spacing": [1.6, 1.6, 3.6],
        "patch": [96, 96, 16],
        "names": ["background", "prostate"],
    },
    "segresnet_group_sigmoid": {
        "cohort": "cardiac/bssfp_train",
        "network": {"_target_": "SegResNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 3},
        "spacing": [2.0, 2.0, -1],
        "patch": [64, 64, 8],
        "names": ["left heart", "left ventricle", "right ventricle"],
        "regions": [[200, 500], [500], [600]],
    },
}


def train(data, folder, *, cohort, network, spacing, patch, names, regions=None, steps=1200):
    set_determinism(0)
    keys = ["image", "label"]
    parser = ConfigParser({"network": network, "load": preprocessing(spacing, keys, ["bilinear", "nearest"])})
    load = parser.get_parsed_content("load")
    if regions:
        load.append(T.Lambdad("label", lambda y: torch.cat([sum(y == code for code in r) for r in regions]).float()))
    augment = [
        T.SpatialPadd(keys, patch),
        T.RandSpatialCropd(keys, patch),
        T.RandRotated(keys, range_z=0.3, prob=0.5, mode=["bilinear", "nearest"]),
        T.RandScaleIntensityd("image", 0.1, prob=0.5),
        T.ToTensord(keys, track_meta=False),
    ]
    files = [{"image": f, "label": f.parents[1] / "labels" / f.name} for f in sorted((data / cohort).glob("images/*"))]
    loader = DataLoader(CacheDataset(files, T.Compose(load + augment)), batch_size=2, shuffle=True, drop_last=True)
    net = parser.get_parsed_content("network").to(DEVICE, memory_format=torch.channels_last_3d)
    loss = DiceLoss(sigmoid=True, batch=True) if regions else DiceCELoss(to_onehot_y=True, softmax=True, batch=True)
    epochs = steps // len(loader)
    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, epochs * len(loader), pct_start=0.1)
    for _ in range(epochs):
        for batch in loader:
            with precision(DEVICE, tuned=True):
                logits = net(batch["image"].to(DEVICE))
            optimizer.zero_grad()
            loss(logits.float(), batch["label"].to(DEVICE)).backward()
            optimizer.step()
            schedule.step()
    write_bundle(
        folder,
        network=network,
        weights=net.cpu().state_dict(),
        transforms=preprocessing(spacing),
        inferer={"_target_": "SlidingWindowInferer", "roi_size": patch, "sw_batch_size": 4, "overlap": 0.25},
        names=names,
        sigmoid=bool(regions),
    )


def trained(data, work, name):
    if not (folder := Path(work) / "stock" / name).exists():
        train(Path(data), folder, **STOCK[name])
    return folder


def main(data, work):
    for name, recipe in STOCK.items():
        if not (folder := trained(data, work, name)).with_suffix(".json").exists():
            codes = dict(zip(recipe["names"], recipe.get("regions", []), strict=False))
            priors(folder, Path(data) / recipe["cohort"], folder.with_suffix(".json"), codes)


if __name__ == "__main__":
    fire.Fire(main)

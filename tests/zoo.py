"""Wrap a stock MONAI network as a bundle in the Model Zoo's style. Nothing here uses this project."""

import json

import torch
from monai.bundle import ConfigParser
from monai.losses import DiceFocalLoss
from monai.transforms import Compose


def preprocessing(spacing, keys="image", mode="bilinear"):
    return [
        {"_target_": "LoadImaged", "keys": keys},
        {"_target_": "EnsureChannelFirstd", "keys": keys},
        {"_target_": "Orientationd", "keys": keys, "axcodes": "RAS"},
        {"_target_": "Spacingd", "keys": keys, "pixdim": spacing, "mode": mode},
        {"_target_": "NormalizeIntensityd", "keys": "image"},
    ]


def write_bundle(
    folder, *, network, weights, transforms, inferer, names, sigmoid=False, suffix="json", after=(), **entries
):
    """`after` follow the usual post-processing, and `entries` replace those of the config."""
    activation = {"sigmoid": True} if sigmoid else {"softmax": True}
    config = {
        "imports": ["$import glob"],
        "bundle_root": ".",
        "dataset_dir": "/data/imagesTs",
        "datalist": "$sorted(glob.glob(@dataset_dir + '/*.nii.gz'))",
        "device": "$torch.device('cuda:0' if torch.cuda.is_available() else 'cpu')",
        "network_def": network,
        "network": "$@network_def.to(@device)",
        "preprocessing": {"_target_": "Compose", "transforms": transforms},
        "inferer": inferer,
        "postprocessing": {
            "_target_": "Compose",
            "transforms": [
                {"_target_": "Activationsd", "keys": "pred", **activation},
                {
                    "_target_": "Invertd",
                    "keys": "pred",
                    "transform": "@preprocessing",
                    "orig_keys": "image",
                    "nearest_interp": False,
                },
                {"_target_": "AsDiscreted", "keys": "pred", **({"threshold": 0.5} if sigmoid else {"argmax": True})},
                *after,
            ],
        },
        "handlers": [
            {
                "_target_": "CheckpointLoader",
                "load_path": "$@bundle_root + '/models/model.pt'",
                "load_dict": {"model": "@network"},
            }
        ],
    }
    metadata = {
        "version": "1.0.0",
        "network_data_format": {
            "inputs": {"image": {"num_channels": 1}},
            "outputs": {"pred": {"channel_def": dict(enumerate(names))}},
        },
    }
    for part in ("configs", "models"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    ConfigParser.export_config_file(config | entries, folder / "configs" / f"inference.{suffix}", fmt=suffix)
    (folder / "configs" / "metadata.json").write_text(json.dumps(metadata))
    torch.save(weights, folder / "models" / "model.pt")
    return folder


def own_prediction(folder, scan, *, key="image", output="pred"):
    """What the bundle gives with MONAI alone."""
    parser = ConfigParser()
    parser.read_config(next(folder.glob("configs/inference.*")))
    parser.update({"device": "cpu", "bundle_root": str(folder)})
    network = parser.get_parsed_content("network").eval()
    network.load_state_dict(torch.load(folder / "models" / "model.pt"))
    data = parser.get_parsed_content("preprocessing")(scan if isinstance(scan, dict) else {key: scan})
    for operation in data[key].applied_operations:
        if operation["class"] == "NormalizeIntensity":
            operation["extra_info"] |= {"sub": [0], "div": [1]}  # or Invertd rescales the output
    with torch.no_grad():
        data[output] = parser.get_parsed_content("inferer")(data[key][None], network)[0]
    return parser.get_parsed_content("postprocessing")(data)[output].numpy()


def train_nested(folder, cases):
    """Its post-processing paints its three sigmoids with the phantom's codes, as the zoo's brain tumor bundle does."""
    network = {"_target_": "SegResNet", "in_channels": 1, "out_channels": 3, "blocks_down": [1, 1], "blocks_up": [1]}
    keys, spacing = ["image", "label"], [4.0, 4.0, 8.0]
    parser = ConfigParser({"network": network, "load": preprocessing(spacing, keys, ["bilinear", "nearest"])})
    torch.manual_seed(0)
    net, load = parser.get_parsed_content("network"), Compose(parser.get_parsed_content("load"))
    loaded = [load({"image": image, "label": label}) for (image,), label in cases]
    images, labels = (torch.stack([item[key].as_tensor() for item in loaded]) for key in keys)
    regions = torch.cat([(labels == 1) | (labels == 2), labels == 2, labels == 3], 1).float()
    optimizer, loss = torch.optim.Adam(net.parameters(), 0.02), DiceFocalLoss(sigmoid=True, gamma=0)
    for step in range(100):
        optimizer.zero_grad()
        window = (slice(step % 3, step % 3 + 2), ..., slice(step % 5, step % 5 + 8))
        loss(net(images[window]), regions[window]).backward()
        optimizer.step()
    paint = "$lambda x: torch.where(x[[1]] > 0, 2, torch.where(x[[0]] > 0, 1, torch.where(x[[2]] > 0, 3, 0)))"
    return write_bundle(
        folder,
        network=network,
        weights=net.state_dict(),
        transforms=preprocessing(spacing),
        inferer={"_target_": "SlidingWindowInferer", "roi_size": [32, 32, 8], "sw_batch_size": 2},
        names=["heart", "cavity", "side"],
        sigmoid=True,
        after=[{"_target_": "Lambdad", "keys": "pred", "func": paint}],
    )

"""Wrap a stock MONAI network as a bundle in the Model Zoo's style. Nothing here uses this project."""

import json

import torch
from monai.bundle import ConfigParser


def preprocessing(spacing, keys="image", mode="bilinear"):
    return [
        {"_target_": "LoadImaged", "keys": keys},
        {"_target_": "EnsureChannelFirstd", "keys": keys},
        {"_target_": "Orientationd", "keys": keys, "axcodes": "RAS"},
        {"_target_": "Spacingd", "keys": keys, "pixdim": spacing, "mode": mode},
        {"_target_": "NormalizeIntensityd", "keys": "image"},
    ]


def write_bundle(folder, *, network, weights, transforms, inferer, names, sigmoid=False, suffix="json"):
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
    ConfigParser.export_config_file(config, folder / "configs" / f"inference.{suffix}", fmt=suffix)
    (folder / "configs" / "metadata.json").write_text(json.dumps(metadata))
    torch.save(weights, folder / "models" / "model.pt")
    return folder

"""`tta-bundles demo`."""

import io
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from .catalog import METHODS, run_bundle
from .data.synthetic import SOURCE, TARGET, write_site
from .errors import InputError
from .reporting.scores import MEANS
from .reporting.tables import Table
from .settings import as_output_dir

MARKER = "SYNTHETIC.txt"
SMALL: dict[str, Any] = {
    "network_args": {"channels": [16, 24, 32], "strides": [2, 2]},
    "learning_rate": 0.01,
    "batch_size": 8,
}


def demo(output_dir: str = "demo") -> None:
    """Make synthetic subjects from two scanners, train on one, adapt to the other, and print each method's Dice.

    Args:
        output_dir: a new or empty folder, or that of an earlier demo.
    """
    folder = as_output_dir(output_dir)
    if any(folder.glob("*")) and not (folder / MARKER).exists():
        raise InputError(f"'{folder}' holds files that are not a demo's. Pass a new folder as --output_dir.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text(
        "Every scan here is synthetic. `tta-bundles demo` made this folder, and rewrites it.\n"
    )
    source = write_site(folder / "source_train", SOURCE, subjects=12, seed=0)
    unshifted = write_site(folder / "source_test", SOURCE, subjects=4, seed=1)
    shifted = write_site(folder / "target_test", TARGET, subjects=4, seed=2)
    labelled = write_site(folder / "target_train", TARGET, subjects=1, seed=3)
    source_model, with_vae, model = (folder / "models" / name for name in ("no_adap", "latent_clone", "ssda_minus"))
    train = partial(run_bundle, config="train", overwrite=True)
    train("no_adap", dataset_dir=source, output_dir=source_model, augmentation="paper", epochs=4, **SMALL)
    train("latent_clone", checkpoint=source_model, dataset_dir=source, output_dir=with_vae, epochs=3)
    train("ssda_minus", checkpoint=with_vae, dataset_dir=labelled, output_dir=model, epochs=1)

    print("\nMean Dice (%) on 4 SYNTHETIC subjects. No tags are given; ssda_minus had one labelled subject.")
    print(f"{'method':<14}{'scanner':<10}Dice")
    print(f"{'no_adap':<14}{'source':<10}{_dice('no_adap', model, unshifted, folder / 'results' / 'unshifted'):.1f}")
    for method in METHODS:
        print(f"{method:<14}{'new':<10}{_dice(method, model, shifted, folder / 'results' / method):.1f}", flush=True)
    print(f"\nMasks, reports and metrics are in {folder / 'results'}")


def _dice(method: str, model: Path, site: Path, out: Path) -> float:
    with redirect_stdout(io.StringIO()):
        run_bundle(method, checkpoint=model, dataset_dir=site, labels_dir=site, output_dir=out, overwrite=True)
    return 100 * float(Table(out / "metrics_summary.csv", MEANS).read()[-1]["dice"])

"""`tta-bundles demo`."""

from ..data.synthetic import SOURCE, TARGET, write_site
from ..errors import InputError
from ..settings import as_output_dir
from .comparison.command import compare

MARKER = "SYNTHETIC.txt"


def demo(output_dir: str = "demo") -> None:
    """Make synthetic subjects from two scanners, train on one, adapt to the other, and compare every method.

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
    write_site(folder / "source_train", SOURCE, subjects=12, seed=0)
    write_site(folder / "target_test", TARGET, subjects=4, seed=2)
    write_site(folder / "target_train", TARGET, subjects=8, seed=3)
    compare("demo", dataset_dir=folder, output_dir=folder, overwrite=True)

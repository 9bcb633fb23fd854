"""The files of an unfinished run, from which the same command goes on after a kill."""

import io
import json
import shutil
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..errors import InputError
from ..files import atomic
from ..ranks import gather, my_share, rank
from .course import Notes
from .scans import SiteScan

FOLDER = ".unfinished"
FIRST_STAGE = "checking the source"  # a run that got no further was stopped by its input, and is not worth keeping


class Work:
    """Under `torchrun`, the ranks must all see its folder.

    Args:
        fingerprint: of all that the result depends on.
    """

    def __init__(self, output: Path, fingerprint: str, *, overwrite: bool) -> None:
        self.folder = output / FOLDER / fingerprint[:16]
        others = [] if rank() else [path for path in self.folder.parent.glob("*") if path != self.folder]
        begun = any(stage.name != FIRST_STAGE for path in others for stage in path.glob("*"))
        if any(gather([begun])) and not overwrite:
            raise InputError(
                f"'{output}' holds an unfinished run with other data, settings or code. Repeat its command, choose "
                "another output_dir, or pass --overwrite true to start again."
            )
        for path in others:
            shutil.rmtree(path)

    def each(self, stage: str, scans: Sequence[SiteScan], task: Callable[[SiteScan], Notes]) -> dict[SiteScan, Notes]:
        """What a task notes of each scan. The ranks share the scans, and none is done twice."""
        paths = {scan: self.path(stage, f"{scan.number}.json") for scan in scans}
        to_do = [scan for scan in my_share(scans) if not paths[scan].exists()]
        bar: dict[str, Any] = {"total": len(my_share(scans)), "initial": len(my_share(scans)) - len(to_do)}
        for scan in tqdm(to_do, stage, unit="scan", mininterval=1, disable=bool(rank() or not to_do), **bar):
            notes = task(scan)
            with atomic(paths[scan]) as partial:
                partial.write_text(json.dumps(notes))
        gather([])
        return {scan: json.loads(path.read_text()) for scan, path in paths.items()}

    def store(self, stage: str, scan: SiteScan, material: dict[str, Tensor]) -> None:
        torch.save(material, content := io.BytesIO())
        with atomic(self.path(stage, f"{scan.number}.z")) as partial:
            partial.write_bytes(zlib.compress(content.getbuffer(), 1))

    def fetch(self, stage: str, scan: SiteScan) -> dict[str, Tensor]:
        content = zlib.decompress(self.path(stage, f"{scan.number}.z").read_bytes())
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)

    def path(self, stage: str, name: str) -> Path:
        return self.folder / stage / name

    def remove(self) -> None:
        shutil.rmtree(self.folder.parent, ignore_errors=True)

"""Where a site's model and its report go."""

from dataclasses import dataclass
from pathlib import Path

from ..catalog import DEFAULT_CHECKPOINT, EXPORTED
from ..errors import InputError
from ..models.segmenter import Segmenter
from ..models.stored import keep_previous
from ..reporting.site_report import SiteReport, foreign_file
from ..settings import as_flag, as_output_dir
from ..training.writer import free_folder
from ..workflows.viewer import under_label


@dataclass(frozen=True)
class Output:
    """`in_place` is how MONAI Label trains: the exported bundle's own model is replaced, and the old one is kept."""

    folder: Path
    overwrite: bool
    in_place: bool = False

    @classmethod
    def checked(cls, output_dir: str | None, overwrite: bool, model: Segmenter) -> "Output":
        if output_dir is None and EXPORTED and under_label():
            return cls(EXPORTED / "eval", overwrite=True, in_place=True)
        output = cls(as_output_dir(output_dir), as_flag("overwrite", overwrite))
        model.check_destination(output.folder, retrained=True)
        if path := foreign_file(output.folder):
            raise InputError(f"'{path}' is not from an adaptation to a site. Choose another output_dir.")
        free_folder(output_dir, overwrite)
        return output

    def write(self, model: Segmenter, report: SiteReport) -> None:
        """The model goes last, since it is what marks a run as finished."""
        report.write(self.folder)
        if not self.in_place:
            print(f"{report.headline} Wrote {model.save(self.folder, retrained=report.adapted)}")
        elif report.adapted:
            keep_previous(DEFAULT_CHECKPOINT.parent)
            print(f"{report.headline} Wrote {model.save(DEFAULT_CHECKPOINT.parent, retrained=True)}")
        else:
            print(report.headline)
        if names := [row.subject for row in report.ranking[:3]]:
            print(f"Label these next: {', '.join(names)}.")
        if failed := [row for row in report.rows if row.error]:
            print(f"Warning: {len(failed)} of {len(report.rows)} scans were left out. {failed[0].error}")
        print(f"Open {self.folder / 'index.html'}")

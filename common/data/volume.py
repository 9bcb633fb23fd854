"""What is read from a scan's files, in any format."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import InputError

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])  # and back


@dataclass(frozen=True)
class Volume:
    """`voxels` are float32 (C, X, Y, Z), and `affine` leads from their indices to RAS space in mm.

    Attributes:
        oriented: false if the header does not say how the axes lie in the patient.
        separable: whether each of the C volumes may be a scan of its own, as a cine frame or an echo is.
        notes: what the reader had to decide, for the report. They hold no text of the header.
    """

    voxels: np.ndarray
    affine: np.ndarray
    oriented: bool = True
    separable: bool = True
    notes: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.voxels.shape[1:]

    def frame(self, n: int | None) -> "Volume":
        """One of its volumes; all of them for None."""
        return self if n is None else replace(self, voxels=self.voxels[n : n + 1].copy("K"))


def no_spacing() -> InputError:
    return InputError(
        "gives no pixel spacing, so the size of its anatomy is unknown. Export it again, with its spacing."
    )


def colour() -> InputError:
    return InputError("is a colour image, such as a screenshot, and not a scan. Export the scan itself, or remove it.")

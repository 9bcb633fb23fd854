"""Self-contained HTML pages. They hold no script, and load nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from ..files import atomic

COLOURS = ["#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#F0E442", "#D55E00", "#0072B2"]  # Okabe and Ito's
_MARK = b'<meta name="generator" content="tta-bundles">'
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(colours=COLOURS, chart=chart, **values)


def write_page(path: Path, template: str, **values: Any) -> None:
    with atomic(path) as partial:
        partial.write_text(render(template, **values), "utf-8", errors="replace")


def is_foreign(path: Path) -> bool:
    """Whether the file is there, and is not one of our pages."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        return _MARK not in file.read(500)


def chart(series: Sequence[Sequence[float | None]]) -> dict[str, Any]:
    """Each series as points in a box of 100 × 100, and the values at the box's bottom and top."""
    values = np.array(series, float)
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0, 0)
    steps = np.unique(np.linspace(0, values.shape[1] - 1, 60).round().astype(int))
    x, y = 100 * steps / max(steps[-1], 1), 100 - 100 * (values[:, steps] - low) / ((high - low) or 1)
    lines = [" ".join(f"{a:.0f},{b:.1f}" for a, b in zip(x, line, strict=True) if np.isfinite(b)) for line in y]
    return {"lines": lines, "low": f"{low:.3g}", "high": f"{high:.3g}", "length": values.shape[1]}

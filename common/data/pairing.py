"""Tell labels from the scans that they lie among, and find each scan's own."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from ..errors import InputError
from .channels import split_sequence
from .formats import location
from .subjects import Entry

_LABEL_END = re.compile(r"((^|[-_. ])(seg|segmentation|labels?|mask|gt))+$", re.IGNORECASE)


def separate(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The scans, and the labels: those in a format for labels, and those named as the label of a file beside them."""
    cases = {key for entry in entries if not _LABEL_END.search(entry.stem) for key in _scan_keys(entry)}
    is_label = [e.outline or bool(_LABEL_END.search(e.stem) and _label_keys(e)[-1] in cases) for e in entries]
    scans, labels = (
        [e for e, flag in zip(entries, is_label, strict=True) if flag == wanted] for wanted in (False, True)
    )
    return scans, labels


def pair(scans: dict[str, Entry], labels: list[Entry], labels_dir: Path, *, some: bool = False) -> dict[str, Entry]:
    """By the name of each scan that can be read, its label: that of the same name, or the DICOM-SEG that cites it.

    Args:
        some: a scan may lack its label, and then no label may lack its scan.
    """
    exact, loose = defaultdict(list), defaultdict(list)
    for label in labels:
        for key in {_plain(label.name(end)) for end in (None, *label.others)}:
            exact[key].append(label)
        for key in {*_label_keys(label), *label.series * label.outline} - {""}:
            loose[key].append(label)
    found = {}
    for name, scan in scans.items():
        own = [exact[_plain(key)] for key in (name, scan.name(), *map(scan.name, scan.others[:1]))]
        choices = own + [loose[key] for key in (*scan.series, *_scan_keys(scan))]
        if scan.error or not (matches := next(filter(None, choices), None)):
            continue
        if len(matches) > 1:
            a, b = (location(match.files) for match in matches[:2])
            raise InputError(f"both '{a}' and '{b}' may be the label of '{location(scan.files)}'. Remove one.")
        found[name] = label = matches[0]
        if label.error:
            raise InputError(label.error)
        if scan.space and label.space not in ("", scan.space) and not set(scan.series) & set(label.series):
            raise InputError(
                f"'{location(label.files)}' outlines another scan than '{location(scan.files)}'. Remove it."
            )
    for label in (label for label in labels if some and label not in found.values()):
        raise InputError(f"no scan is named like the label '{location(label.files)}'. Add it, or rename the label.")
    if missing := [name for name, scan in scans.items() if not (some or name in found or scan.error)]:
        raise InputError(
            f"'{labels_dir}' has no label for '{location(scans[missing[0]].files)}' ({len(missing)} of {len(scans)} "
            f"scans have none). Add one named like '{missing[0]}.nii.gz'."
        )
    return found


def _scan_keys(scan: Entry) -> list[str]:
    """Its own name, then that of its case, without a channel or the word `image`."""
    channel, split = re.fullmatch(r"(.*)(_000\d|[-_.]im(age|g))|im(age|g|aging)", scan.stem), split_sequence(scan.stem)
    stems = [scan.stem, *([channel[1] or ""] if channel else []), *(split[:1] if split else [])]
    return [_key(scan.folders, stem) for stem in stems]


def _label_keys(label: Entry) -> list[str]:
    in_own_folder = [_key(label.folders, "")] if label.series and label.outline and label.folders else []
    return [*in_own_folder, _key(label.folders, label.stem), _key(label.folders, _LABEL_END.sub("", label.stem))]


def _key(folders: tuple[str, ...], stem: str) -> str:
    """`case/case` is `case`."""
    return _plain("_".join(filter(None, (*folders, "" if folders[-1:] == (stem,) else stem))))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name)

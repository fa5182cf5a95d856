"""Text files with an "image mask" pair on each line."""

import os
import re
from pathlib import Path

from mmseg_svl.imaging.folders import SUFFIXES
from mmseg_svl.imaging.pairing import Pair
from mmseg_svl.utils.errors import UserError

# Names may hold spaces, so the first path ends at its extension.
_LINE = re.compile(rf'"?(.+?(?:{"|".join(map(re.escape, sorted(SUFFIXES)))}))"?\s+"?(.+?)"?', re.IGNORECASE)


def read_image_list(listing: Path) -> list[Pair]:
    """The pairs that a list names, relative to its own folder."""
    try:
        lines = listing.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UserError(f"{listing} is not UTF-8 text. Save it as UTF-8.") from error
    pairs = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        if not (match := _LINE.fullmatch(line.strip())):
            raise UserError(f'{listing}, line {number}: expected "image mask" in UTF-8, not {line[:80]!r}.')
        image, mask = (Path(path.replace("\\", "/").lstrip("/")) for path in match.groups())
        if missing := [path for path in (image, mask) if not (listing.parent / path).is_file()]:
            raise UserError(f"{listing}, line {number}: {listing.parent / missing[0]} does not exist.")
        pairs.append(Pair(os.path.splitext(image.as_posix())[0], listing.parent / image, listing.parent / mask))
    return pairs

"""Holding out a validation set that shares no photograph with the training set."""

import zlib
from collections.abc import Sequence

from mmseg_svl.finetune.copies import CopyFinder, sketch
from mmseg_svl.imaging.images import read_image
from mmseg_svl.imaging.pairing import Pair
from mmseg_svl.imaging.stored import Bands
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.tables import csv_text, to_csv

_SHARE, _MOST = 0.15, 500


def validation_indices(pairs: Sequence[Pair], bands: Bands | None = None) -> list[int]:
    """Chosen by a hash of the names, so the same data always split alike. Copies of a photograph stay together."""
    finder = CopyFinder(thread_map(lambda pair: sketch(read_image(pair.image, bands)), pairs))
    wanted, largest = min(max(1, round(_SHARE * len(pairs))), _MOST), len(pairs) // 2
    chosen: set[int] = set()
    in_large_groups: set[int] = set()
    for index in sorted(range(len(pairs)), key=lambda index: zlib.crc32(pairs[index].name.encode(errors="replace"))):
        if len(chosen) < wanted and index not in chosen and index not in in_large_groups:
            group = finder.group_of(index, largest)
            fits = len(chosen | group) <= largest and not group & in_large_groups
            (chosen if fits else in_large_groups).update(group)
    if not chosen:
        raise UserError(
            "Training needs at least two different scenes, and these images are all copies or views of one. "
            "Add others, or give --val-images and --val-masks."
        )
    return sorted(chosen)


def split_table(train: Sequence[Pair], val: Sequence[Pair]) -> str:
    sides = {"train": train, "val": val}
    rows = [[csv_text(str(pair.image.absolute())), side] for side, pairs in sides.items() for pair in pairs]
    return to_csv([["image", "side"], *rows])

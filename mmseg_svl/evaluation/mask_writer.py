"""The masks of `test.py --out`, which like those of `predict` never replace what can't be made again."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import all_gather_object
from mmengine.logging import print_log

from mmseg_svl.imaging.folders import mask_names
from mmseg_svl.imaging.images import encode_image
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.journal import Journal, Record, State
from mmseg_svl.utils.storage import digest_of, sweep


class MaskWriter:
    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.journal, self.overwrite = Journal(folder), overwrite
        # mmseg's own data sets give no names. One that is distinct is known only once all paths are.
        self._nameless: dict[str, tuple[bytes, dict[str, Any]]] = {}
        for parent in {file.parent for file in self.journal.files()}:
            sweep(parent)

    def add(self, name: str | None, sample: dict, mask: np.ndarray) -> None:
        about = {key: sample.get(key) for key in ("img_path", "seg_map_path", "decision")}
        if name:
            self._write(f"{name}.png", encode_image(mask, ".png"), about)
        else:
            self._nameless[os.path.abspath(sample["img_path"])] = encode_image(mask, ".png"), about

    def finish(self) -> None:
        """Every rank calls it."""
        paths = sorted({path for share in all_gather_object(list(self._nameless)) for path in share})
        root = os.path.commonpath(map(os.path.dirname, paths)) if paths else ""
        for path, name in zip(paths, mask_names([Path(path).relative_to(root) for path in paths])):
            if path in self._nameless:
                self._write(name, *self._nameless.pop(path))

    def _write(self, name: str, content: bytes, about: dict[str, Any]) -> None:
        file, source = self.journal.folder / name, os.path.abspath(about["img_path"])
        if file.exists() and any(map(file.samefile, filter(os.path.exists, (source, about["seg_map_path"] or "")))):
            raise UserError(f"{file} is an input, and would be overwritten. Choose another folder for --out.")
        record = Record(name, source, digest_of(source), "test", about["decision"] or {})
        if self.journal.write(record, content, self.overwrite) or (file.is_file() and file.read_bytes() == content):
            return
        self.journal = Journal(self.journal.folder)  # another rank may have had the image too, to fill its last batch
        if self.journal.state(record) == State.CORRECTED:
            print_log(f"{file} was changed by someone, and is kept.", "current", logging.WARNING)
        elif not self.journal.write(record, content):
            raise UserError(f"{file} was not made from {source}. Choose another --out, or add --overwrite.")

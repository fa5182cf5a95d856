"""Training on large photographs without decoding them whole at every step."""

import hashlib
import io
from collections.abc import Sequence
from contextlib import suppress
from zipfile import BadZipFile

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, Compose
from mmseg.registry import TRANSFORMS

from mmseg_svl.imaging.input_size import Resizing
from mmseg_svl.imaging.outlines import Outlines
from mmseg_svl.utils.storage import atomic_path, cache_folder, stamp_of

_LARGE = 4_000_000  # pixels. The public data sets' images are smaller, and are trained on as they are
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def _decoded(copy: bytes) -> dict:
    with np.load(io.BytesIO(copy)) as files:  # it checks their checksums
        image, labels = (cv2.imdecode(files[key], cv2.IMREAD_UNCHANGED) for key in ("image", "labels"))
    assert image is not None
    return {"img": image, "gt_seg_map": labels, "seg_fields": ["gt_seg_map"]} | dict.fromkeys(
        ("ori_shape", "img_shape"), image.shape[:2]
    )


@TRANSFORMS.register_module()
class LoadShrunk(BaseTransform):
    """Runs a pipeline's two loaders once for a large pair, and keeps a small copy. `ShadowRunner` puts it in.

    Args:
        side: The copy's shorter side.
        loaders: The configs of those two.
    """

    def __init__(self, loaders: Sequence[dict], side: int) -> None:
        self.load, self.side = Compose([TRANSFORMS.build(step) for step in loaders]), side

    def _copy(self, loaded: dict) -> bytes:
        height, width = (round(x * self.side / min(loaded["ori_shape"])) for x in loaded["ori_shape"])
        resizing, copy = Resizing("bicubic", "bilinear"), io.BytesIO()
        image = cv2.imencode(".jpg", resizing.image(loaded["img"], (height, width)), _JPEG)[1]
        np.savez(
            copy, image=image, labels=cv2.imencode(".png", resizing.labels(loaded["gt_seg_map"], (height, width)))[1]
        )
        return copy.getvalue()

    def transform(self, results: dict) -> dict:
        if "dataset" not in results:  # mmseg's own data sets don't say how their masks are read
            return self.load(results)
        mask = results.get("mask_file")
        content = mask.digest() if isinstance(mask, Outlines) else mask and stamp_of(mask)
        settings = [results.get(key) for key in ("img_path", "mask_reading", "bands", "ignore_index")]
        key = hashlib.sha256(ascii((settings, stamp_of(results["img_path"]), content, self.side)).encode())
        file = cache_folder("shrunk") / f"{key.hexdigest()}.npz"
        with suppress(OSError, ValueError, EOFError, BadZipFile):  # the cache only saves time
            return results | _decoded(file.read_bytes())
        loaded = self.load(dict(results))
        if np.prod(loaded["ori_shape"]) < _LARGE or min(loaded["ori_shape"]) <= self.side:
            return loaded
        copy = self._copy(loaded)
        with suppress(OSError), atomic_path(file) as partial:
            partial.write_bytes(copy)
        return results | _decoded(copy)  # as every later step gets it

"""Masks for photographs, with no config."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, overload

import numpy as np

from mmseg_svl.imaging.images import ImageSource, Picture, parse_bands, read_pages, read_picture
from mmseg_svl.imaging.result import ShadowResult
from mmseg_svl.imaging.stored import Bands
from mmseg_svl.imaging.tiles import check_tile, predict_in_tiles
from mmseg_svl.inference.runtimes import open_runtime
from mmseg_svl.inference.runtimes.protocol import OUTPUT, Runtime
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.store.spec import ModelSpec
from mmseg_svl.utils.errors import UserError, attempt
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.storage import StrPath


class _Work(NamedTuple):
    picture: Picture
    scene: np.ndarray
    resized: np.ndarray
    outputs: dict[str, np.ndarray]


class ShadowDetector:
    """Call it on a path, a PIL image or an RGB array, or on a list of them. Make one with `load`."""

    def __init__(self, spec: ModelSpec, runtime: Runtime, batch_size: int = 1, bands: Bands | None = None) -> None:
        self.spec, self.runtime, self.batch_size, self.bands = spec, runtime, batch_size, bands

    @classmethod
    def load(
        cls,
        model: StrPath | ModelFolder | None = None,
        *,
        device: str | None = None,
        crf: bool | None = None,
        batch_size: int | None = None,
        backbone: StrPath | None = None,
        compile: bool = False,
        bands: str | Sequence[int] | None = None,
    ) -> "ShadowDetector":
        """Load `"bundled"` (the default), `"accurate"`, a model folder or a Hub id.

        Args:
            device: The default is a GPU if there is one. A model that runs in ONNX uses the CPU unless one is named.
            crf: The default is the model's own.
            batch_size: The default is 8 on a GPU, and 1 on a CPU, where more is no faster.
            backbone: A local copy of the frozen backbone.
            compile: Use `torch.compile`, which pays on long GPU jobs.
            bands: Which of a raster's bands are red, green and blue, counted from 1.
        """
        if batch_size is not None and batch_size < 1:
            raise UserError(f"The batch size is at least 1, not {batch_size}.")
        colours = parse_bands(bands)
        folder = model if isinstance(model, ModelFolder) else ModelFolder.open(model, backbone)
        spec = folder.spec()
        if crf is not None:
            spec = replace(spec, postprocessing=replace(spec.postprocessing, crf=crf))
        with ThreadPoolExecutor(1) as pool:
            if spec.runtime != "torch":  # ONNX Runtime loads without the GIL, so the CRF's kernels load meanwhile
                pool.submit(spec.postprocessing, np.zeros((2, 2)), (2, 2), np.zeros((2, 2, 3), np.uint8))
            runtime = open_runtime(folder, device, compile)
        return cls(spec, runtime, batch_size or runtime.batch_size, colours)

    @overload
    def __call__(self, images: ImageSource, tile: int | None = None) -> ShadowResult: ...
    @overload
    def __call__(self, images: list[Any], tile: int | None = None) -> list[ShadowResult]: ...
    def __call__(self, images: ImageSource | list[Any], tile: int | None = None) -> ShadowResult | list[ShadowResult]:
        """`tile` predicts in overlapping squares of that many pixels, as aerial images need."""
        check_tile(tile)
        if isinstance(images, list | tuple):
            return [self(image, tile) for image in images] if tile else list(map(_or_raise, self.stream(images)))
        picture = read_picture(images, self.bands)
        if tile and max((scene := picture.scene()).shape[:2]) > tile:
            levels = predict_in_tiles(scene, tile, lambda row: (result.levels for result in self(row)))
            return ShadowResult(picture.rgb, picture.place(levels), valid=picture.valid)
        return _or_raise(self._detect(picture))

    def pages(self, path: StrPath, tile: int | None = None) -> Iterator[ShadowResult]:
        """A result for each page or frame of a file. One is in memory at a time."""
        return (self(picture, tile) for picture in read_pages(path, self.bands))

    def stream(self, images: Iterable[ImageSource]) -> Iterator[ShadowResult | UserError]:
        """Results in order, with an error in place of each image that fails. Only a few are in memory at a time.

        Threads read the next images and refine the last ones while the network runs. On a CPU, each core takes whole
        images instead, which is faster than sharing every layer.
        """
        remaining = iter(images)
        first = list(islice(remaining, self.runtime.lanes))
        if self.batch_size == 1 and len(first) == self.runtime.lanes > 1:
            yield from self.runtime.side_by_side(self._detect, chain(first, remaining))
        else:
            yield from thread_map(self._finish, self._run(thread_map(self._prepare, chain(first, remaining))))

    def _detect(self, source: ImageSource) -> ShadowResult | UserError:
        return self._finish(next(self._run([self._prepare(source)])))

    def _prepare(self, source: ImageSource) -> _Work | UserError:
        if isinstance(picture := attempt(read_picture, source, self.bands), UserError):
            return picture
        scene = picture.scene()
        return _Work(picture, scene, self.spec.preprocessing.resize(scene), {})

    def _run(self, prepared: Iterable[_Work | UserError]) -> Iterator[_Work | UserError]:
        remaining = iter(prepared)
        while batch := list(islice(remaining, self.batch_size)):
            readable = (work for work in batch if isinstance(work, _Work))
            for alike in (list(group) for _, group in groupby(readable, lambda work: work.resized.shape)):
                outputs = self.runtime(np.stack([work.resized for work in alike]))
                for index, work in enumerate(alike):
                    work.outputs.update({name: values[index] for name, values in outputs.items()})
            yield from batch

    def _finish(self, work: _Work | UserError) -> ShadowResult | UserError:
        if isinstance(work, UserError):
            return work
        levels = self.spec.postprocessing(work.outputs.pop(OUTPUT), work.scene.shape[:2], work.scene)
        return ShadowResult(work.picture.rgb, work.picture.place(levels), work.outputs, work.picture.valid)


def _or_raise(outcome: ShadowResult | UserError) -> ShadowResult:
    if isinstance(outcome, UserError):
        raise outcome
    return outcome

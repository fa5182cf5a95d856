"""Masks for photographs, rasters and videos, with no config."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, groupby, islice, pairwise
from typing import Any, NamedTuple, cast, overload

import numpy as np

from mmseg_svl.imaging.crf import load_kernels
from mmseg_svl.imaging.decoding import is_video
from mmseg_svl.imaging.images import ImageSource, Picture, parse_bands, read_pages, read_picture
from mmseg_svl.imaging.postprocess import moved_threshold
from mmseg_svl.imaging.result import ShadowResult, result_for
from mmseg_svl.imaging.steadying import Motion, Steadier, first_needed, motion_between, needs_network, thumbnail
from mmseg_svl.imaging.stored import Bands, Shape
from mmseg_svl.imaging.tiles import ONE_VIEW, Piece, Reader, assemble, check_tile, needs_tiles, predict_in_tiles
from mmseg_svl.inference.runtimes import open_runtime
from mmseg_svl.inference.runtimes.protocol import OUTPUT, Runtime
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.store.spec import ModelSpec, check_threshold
from mmseg_svl.utils.errors import UserError, attempt
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.storage import StrPath

_SMALLEST_OWN_TILE = 224  # less ground than this holds no building with its shadow


class _Work(NamedTuple):
    picture: Picture
    scene: np.ndarray
    resized: np.ndarray | None  # None if the network needn't see it
    outputs: dict[str, np.ndarray]
    motion: Motion | None = None  # since a video's last frame


class ShadowDetector:
    """Call it on a path, a file's bytes, a PIL image or an RGB array, or on a list of them. Make one with `load`."""

    def __init__(
        self,
        spec: ModelSpec,
        runtime: Runtime,
        batch_size: int = 1,
        bands: Bands | None = None,
        threshold: float | None = None,
    ) -> None:
        self.spec, self.runtime, self.batch_size, self.bands = spec, runtime, batch_size, bands
        self.threshold = threshold or spec.threshold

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
        threshold: float | None = None,
    ) -> "ShadowDetector":
        """Load `"bundled"` (the default), `"accurate"`, a model folder or a Hub id.

        Args:
            device: The default is a GPU if there is one. A model that runs in ONNX uses the CPU unless one is named.
            crf: The default is the model's own.
            batch_size: The default is 8 on a GPU, and 1 on a CPU, where more is no faster.
            backbone: A local copy of the frozen backbone.
            compile: Use `torch.compile`, which pays on long GPU jobs.
            bands: Which of a raster's bands are red, green and blue, counted from 1.
            threshold: A lower one misses less shadow, and marks more that is none. The default is the model's own.
        """
        if batch_size is not None and batch_size < 1:
            raise UserError(f"The batch size is at least 1, not {batch_size}.")
        check_threshold(threshold)
        colours = parse_bands(bands)
        folder = model if isinstance(model, ModelFolder) else ModelFolder.open(model, backbone)
        spec = folder.spec()
        if crf is not None:
            spec = replace(spec, postprocessing=replace(spec.postprocessing, crf=crf))
        with ThreadPoolExecutor(1) as pool:
            if spec.runtime != "torch" and spec.postprocessing.crf:  # ONNX Runtime loads without the GIL
                pool.submit(load_kernels)
            runtime = open_runtime(folder, device, compile)
        return cls(spec, runtime, batch_size or runtime.batch_size, colours, threshold)

    @overload
    def __call__(self, images: ImageSource, tile: int | None = None) -> ShadowResult: ...
    @overload
    def __call__(self, images: list[Any], tile: int | None = None) -> list[ShadowResult]: ...
    def __call__(self, images: ImageSource | list[Any], tile: int | None = None) -> ShadowResult | list[ShadowResult]:
        """`tile` predicts in overlapping squares of that many pixels. A large georeferenced raster always is."""
        if isinstance(images, list | tuple):
            return list(map(_or_raise, self.stream(images, tile)))
        return _or_raise(next(self.stream([images], tile)))

    def pages(self, path: StrPath, tile: int | None = None) -> Iterator[ShadowResult]:
        """A result for each page or frame of a file. One is in memory at a time."""
        return self.video(path, tile) if is_video(path) else (self(x, tile) for x in read_pages(path, self.bands))

    def stream(self, images: Iterable[ImageSource], tile: int | None = None) -> Iterator[ShadowResult | UserError]:
        """Results in order, with an error in place of each image that fails. Only a few are in memory at a time."""
        check_tile(tile)
        read = (map if tile else thread_map)(lambda image: attempt(read_picture, image, self.bands), images)
        for own_tile, pictures in groupby(read, lambda x: isinstance(x, Picture) and self._tile_for(x, tile)):
            if own_tile:
                yield from (attempt(self._tiled, picture, own_tile) for picture in pictures)
            else:
                yield from self._through_network(pictures, self._prepare, self._finish)

    def video(
        self, source: StrPath | Iterable[ImageSource], tile: int | None = None, first: int = 0
    ) -> Iterator[ShadowResult]:
        """A steady result for each frame of a file, from number `first` on, or for each of a camera's frames.

        A damaged file gives its good frames, and then an error.
        """
        check_tile(tile)
        if not isinstance(source, str | os.PathLike):
            yield from islice(self._steady(map(read_picture, source), tile, 0), first, None)
            return
        from mmseg_svl.imaging.video import open_video  # FFmpeg is slow to import

        with open_video(source) as video:
            start, times = first_needed(first), deque[float]()

            def pictures() -> Iterator[Picture]:
                for frame in video.frames(start):
                    times.append(float(frame.start))
                    yield Picture(frame.rgb)

            results = (replace(x, seconds=times.popleft()) for x in self._steady(pictures(), tile, start))
            yield from islice(results, first - start, None)
            video.check_whole()

    def own_tile(self) -> int:
        """For a georeferenced raster: about the network's size, so that it sees each pixel as it is."""
        return min(max(*self.spec.preprocessing.size, _SMALLEST_OWN_TILE), ONE_VIEW)

    def pieces(self, shape: Shape, read: Reader, tile: int) -> Iterator[Piece]:
        """The blended levels of an image that is read by windows."""

        def before(part: Picture) -> _Work | UserError:
            # Cutting a tile's empty margin off would change its scale.
            has_data = part.valid is None or part.valid.any()
            return self._prepare(Picture(part.filled())) if has_data else _Work(part, part.rgb, None, {})

        def after(work: _Work) -> np.ndarray:
            return _or_raise(self._finish(work)).levels if work.outputs else np.zeros(work.scene.shape[:2], np.uint8)

        return predict_in_tiles(shape, tile, read, lambda tiles: self._through_network(tiles, before, after))

    def _steady(self, pictures: Iterable[Picture], tile: int | None, start: int) -> Iterator[ShadowResult]:
        def before(step: Any) -> _Work:
            index, ((last, earlier), (picture, small)) = step
            motion = motion_between(earlier, small) if last and last.rgb.shape == picture.rgb.shape else None
            work = self._prepare(picture) if needs_network(index, motion) else _Work(picture, picture.rgb, None, {})
            return cast(_Work, work)._replace(motion=motion)

        def after(work: _Work) -> tuple[_Work, ShadowResult | None]:
            return work, None if work.resized is None else _or_raise(self._finish(work))

        shots = chain([(None, None)], ((picture, thumbnail(picture.rgb)) for picture in pictures))
        steps, steadier, maps = enumerate(pairwise(shots), start), Steadier(), dict[str, np.ndarray]()
        if tile:
            seen = ((x, None if x.resized is None else self(x.picture, tile)) for x in map(before, steps))
        for index, (work, result) in enumerate(seen if tile else self._through_network(steps, before, after), start):
            maps = result.maps if result else maps
            yield result_for(work.picture, steadier(index, work.motion, result.levels if result else None), maps)

    def _tile_for(self, picture: Picture, given: int | None) -> int | None:
        shape = picture.rgb.shape[:2]
        tile = given or (self.own_tile() if needs_tiles(shape, bool(picture.georeference)) else None)
        return tile if tile and max(shape) > tile else None

    def _tiled(self, picture: Picture, tile: int) -> ShadowResult:
        scene = picture if picture.georeference else Picture(picture.scene())  # tiled as `predict` does by windows
        levels = assemble(shape := scene.rgb.shape[:2], self.pieces(shape, scene.window, tile))
        return result_for(picture, levels if picture.georeference else picture.place(levels))

    def _through_network[Item, Result](
        self, items: Iterable[Item], before: Callable[[Item], Any], after: Callable[[Any], Result]
    ) -> Iterator[Result]:
        """Threads prepare the next images and refine the last ones while the network runs.

        On a CPU, each core takes whole images instead, which is faster than sharing every layer.
        """
        remaining = iter(items)
        first = list(islice(remaining, max(2, self.runtime.lanes)))
        if len(first) < 2:  # another thread could not reuse the memory that loading has freed
            return map(after, self._run(map(before, first)))
        if self.batch_size == 1 and len(first) == self.runtime.lanes:
            return self.runtime.side_by_side(lambda x: after(next(self._run([before(x)]))), chain(first, remaining))
        return thread_map(after, self._run(thread_map(before, chain(first, remaining))))

    def _prepare(self, picture: Picture | UserError) -> _Work | UserError:
        if isinstance(picture, UserError):
            return picture
        scene = picture.scene()
        return _Work(picture, scene, self.spec.preprocessing.resize(scene), {})

    def _run(self, prepared: Iterable[_Work | UserError]) -> Iterator[_Work | UserError]:
        remaining = iter(prepared)
        while batch := list(islice(remaining, self.batch_size)):
            wanted: Iterable[Any] = (work for work in batch if isinstance(work, _Work) and work.resized is not None)
            for alike in (list(group) for _, group in groupby(wanted, lambda work: work.resized.shape)):
                outputs = self.runtime(np.stack([work.resized for work in alike]))
                for index, work in enumerate(alike):
                    work.outputs.update({name: values[index] for name, values in outputs.items()})
            yield from batch

    def _finish(self, work: _Work | UserError) -> ShadowResult | UserError:
        if isinstance(work, UserError):
            return work
        probability = moved_threshold(work.outputs.pop(OUTPUT), self.spec.threshold, self.threshold)
        levels = self.spec.postprocessing(probability, work.scene.shape[:2], work.scene)
        return result_for(work.picture, work.picture.place(levels), work.outputs)


def _or_raise(outcome: ShadowResult | UserError) -> ShadowResult:
    if isinstance(outcome, UserError):
        raise outcome
    return outcome

"""A video's frames as a player shows them, and a video with the same timing."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorTrc

from mmseg_svl.imaging.decoding import check_regular
from mmseg_svl.imaging.stored import Shape, check_size
from mmseg_svl.utils.errors import UserError, first_line, refusing
from mmseg_svl.utils.storage import StrPath

# FFmpeg goes by a file's content, and would follow a playlist to other files.
_FORMATS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif"}
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_MAY_END_EARLY = 0.25  # seconds before the length that a file states
_BT_709 = 1


class Frame(NamedTuple):
    rgb: np.ndarray
    start: Fraction  # seconds from the first frame
    length: Fraction


class Video:
    def __init__(self, container: Any, path: StrPath) -> None:
        self.container, self.path, self.stream = container, path, container.streams.best("video")
        if self.stream is None:
            raise UserError(f"{path}: holds no pictures.")
        self.shape: Shape = (self.stream.codec_context.height, self.stream.codec_context.width)
        check_size(self.shape, path)
        self.rate, self.tick = (
            Fraction(x.numerator, x.denominator) for x in (self.stream.guessed_rate or 25, self.stream.time_base)
        )
        self.is_damaged = False
        self._tone_mapping: Any = None

    def count(self) -> int:
        """Of the frames, without decoding them. It uses the file up."""
        return sum(
            bool(x.size and not (x.is_discard or x.is_corrupt)) for x in self._packets() if x.stream is self.stream
        )

    def _packets(self) -> Iterator[Any]:
        end = 0.0
        try:
            for packet in self.container.demux():
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                yield packet
        except av.InvalidDataError:
            self.is_damaged = True
        self.is_damaged |= end + _MAY_END_EARLY + 1 / self.rate < (self.container.duration or 0) / av.time_base

    def _decoded(self) -> Iterator[Any]:
        self.stream.codec_context.thread_type = (
            "SLICE"  # with a thread for each frame, an error would cost the frames around it
        )
        for packet in chain((x for x in self._packets() if x.stream is self.stream and x.size), [None]):
            try:
                self.is_damaged |= (is_corrupt := bool(packet and packet.is_corrupt))
                yield from () if is_corrupt else self.stream.decode(packet)
            except av.InvalidDataError:
                self.is_damaged = True

    def _in_standard_range(self, frame: Any) -> Any:
        """A phone's HDR would look pale, and its shadows faint."""
        if self._tone_mapping is None:
            self._tone_mapping = graph = av.filter.Graph()
            tone = graph.add("scale", "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric")
            source = graph.add_buffer(template=self.stream)
            graph.link_nodes(source, tone, graph.add("format", "rgb24"), graph.add("buffersink")).configure()
        self._tone_mapping.push(frame)
        return self._tone_mapping.pull()

    def _shown(self, frame: Any) -> np.ndarray:
        turns = round(frame.rotation / 90)
        frame = self._in_standard_range(frame) if frame.color_trc in _HDR else frame
        rgb = frame.to_ndarray(format="rgb24", src_color_range=frame.color_range, threads=1)
        return np.ascontiguousarray(np.rot90(rgb, turns))

    def frames(self, first: int = 0) -> Iterator[Frame]:
        """From number `first` on. Afterwards `is_damaged` says whether any were lost."""
        origin, start, length = None, Fraction(0), Fraction(0)
        with _blaming(self.path):
            for index, frame in enumerate(self._decoded()):
                stamp = None if frame.best_effort_timestamp is None else frame.best_effort_timestamp * self.tick
                origin = stamp if origin is None else origin
                start = stamp - origin if stamp is not None and stamp - origin > start else start + length
                length = (frame.duration or 0) * self.tick or 1 / self.rate
                if index >= first:
                    yield Frame(self._shown(frame), start, length)

    def check_whole(self) -> None:
        if self.is_damaged:
            raise UserError(f"{self.path}: is cut short or damaged. Its good frames have their masks.")

    def write_like(self, file: Path, frames: Iterable[Frame]) -> None:
        """H.264 at this video's times. Its sides must be even, so an odd one gets a line more."""
        with av.open(file, "w", format="mp4") as container:
            stream: Any = container.add_stream("h264", self.rate, {"preset": "ultrafast", "crf": "21"})
            lengths: dict[int, int] = {}
            codec, tick = stream.codec_context, self.tick / math.ceil(600 * self.tick)
            stream.time_base = codec.time_base = tick
            codec.colorspace = codec.color_primaries = codec.color_trc = _BT_709

            def store(frame: Any) -> None:
                for packet in stream.encode(frame):
                    packet.duration = lengths.pop(packet.pts)
                    container.mux(packet)

            for index, (rgb, start, length) in enumerate(frames):
                height, width = rgb.shape[:2]
                if not index:
                    codec.height, codec.width = height + height % 2, width + width % 2
                    if aspect := self.stream.sample_aspect_ratio:
                        codec.sample_aspect_ratio = aspect if (height, width) == self.shape else 1 / aspect
                even = np.pad(rgb, ((0, height % 2), (0, width % 2), (0, 0)), "edge") if (height | width) % 2 else rgb
                frame = av.VideoFrame.from_ndarray(even, "rgb24").reformat(
                    codec.width, codec.height, "yuv420p", dst_colorspace="ITU709", threads=1
                )
                frame.pts, frame.time_base = round(start / tick), tick
                lengths[frame.pts] = round(length / tick)
                store(frame)
            store(None)


def _blaming(path: StrPath) -> Any:
    return refusing(
        lambda error: f"{path}: not a video, or damaged: {getattr(error, 'strerror', 0) or first_line(error)}"
    )


@contextmanager
def open_video(path: StrPath) -> Iterator[Video]:
    with _blaming(path):
        check_regular(path)
        container = av.open(Path(path).absolute(), container_options=_FORMATS)
    with container:
        yield Video(container, path)

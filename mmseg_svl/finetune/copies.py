"""Finding copies of a photograph that were flipped, cropped, turned, resized or brightened."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from mmseg_svl.imaging.images import intensity, resize, signature

_SIDE, _THUMBNAIL = 320, 96
_POINTS = 200
_DIMENSIONS = 32  # of a descriptor in the index
_NEIGHBOURS, _CANDIDATES, _MIN_MATCHES = 8, 16, 5
_MIN_OVERLAP, _MIN_CORRELATION = 0.25, 0.85
_SAME_WHOLE = 0.97  # correlation of 16×16 thumbnails, for pictures with too little texture for key points


class Sketch(NamedTuple):
    """A photograph in about 35 kB."""

    thumbnail: np.ndarray  # square, so that a point's place in it is a share of each side
    points: np.ndarray  # N×2, in the thumbnail
    descriptors: np.ndarray  # N×128, SIFT's

    def mirrored(self) -> "Sketch":
        # In a mirror, a descriptor's rows of cells and its eight directions run backwards.
        cells = self.descriptors.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)]
        points = self.points * [-1, 1] + [_THUMBNAIL - 1, 0]
        return Sketch(np.ascontiguousarray(self.thumbnail[:, ::-1]), points, cells.reshape(-1, 128))


def sketch(rgb: np.ndarray) -> Sketch:
    shape = [max(16, round(side * _SIDE / max(rgb.shape[:2]))) for side in rgb.shape[:2]]
    grey = cv2.equalizeHist(resize(intensity(rgb), (shape[0], shape[1])))  # undoes any change of exposure
    sift = cv2.SIFT_create(contrastThreshold=0.01)
    # Large points are still found when the picture is shrunk. Those of gravel or grass are strong, but tiny.
    found, descriptors = sift.compute(grey, sorted(sift.detect(grey), key=lambda x: -x.response * x.size)[:_POINTS])
    points = (np.array([point.pt for point in found]).reshape(-1, 2) + 0.5) * _THUMBNAIL / shape[::-1]
    descriptors = np.empty((0, 128)) if descriptors is None else descriptors
    return Sketch(resize(grey, (_THUMBNAIL, _THUMBNAIL)), points - 0.5, descriptors.astype(np.uint8))


def _overlap(first: Sketch, second: Sketch) -> bool:
    """Whether one lies on the other, once it is moved to where its key points match."""
    matches = cv2.BFMatcher(crossCheck=True).match(*(np.sqrt(x.descriptors, dtype=np.float32) for x in (first, second)))
    if len(matches) < _MIN_MATCHES:
        return False
    own, theirs = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
    move, fitting = cv2.estimateAffine2D(first.points[own], second.points[theirs], ransacReprojThreshold=1.5)
    if move is None or fitting.sum() < _MIN_MATCHES or not 1 / 16 < abs(scale := np.linalg.det(move[:, :2])) < 16:
        return False
    size = (_THUMBNAIL, _THUMBNAIL)
    covered = cv2.warpAffine(np.full(size, 255, np.uint8), move, size) == 255
    if covered.mean() < _MIN_OVERLAP * min(1, abs(scale)):
        return False
    moved = cv2.warpAffine(first.thumbnail, move, size, borderMode=cv2.BORDER_REPLICATE)
    seen, expected = (signature(cv2.GaussianBlur(x, (0, 0), 1)[covered], None) for x in (moved, second.thumbnail))
    return bool(seen @ expected > _MIN_CORRELATION)


class CopyFinder:
    """An index of key points, so that a photograph is compared in full with only a few others."""

    def __init__(self, sketches: Iterable[Sketch]) -> None:
        self.sketches = list(sketches)
        self.signatures = np.array([signature(picture.thumbnail) for picture in self.sketches])
        self.owners = np.repeat(np.arange(len(self.sketches)), [len(x.points) for x in self.sketches])
        self.index = None
        if len(self.owners) > _DIMENSIONS:
            sample = np.concatenate([x.descriptors for x in self.sketches[:: len(self.sketches) // 200 + 1]])
            self.axes = np.linalg.eigh(np.cov(np.sqrt(sample, dtype=np.float32).T))[1][:, -_DIMENSIONS:]
            self.keys = np.concatenate(list(map(self._keys, self.sketches)))
            cv2.setRNGSeed(0)
            self.index = cv2.flann_Index(self.keys, {"algorithm": 1, "trees": 4})

    def _keys(self, picture: Sketch) -> np.ndarray:
        return (np.sqrt(picture.descriptors, dtype=np.float32) @ self.axes).astype(np.float32)

    def _candidates(self, picture: Sketch) -> list[int]:
        if self.index is None or not len(picture.points):
            return []
        found, squares = self.index.knnSearch(self._keys(picture), _NEIGHBOURS, params={"checks": 64})
        # A match counts if it stands out from the farthest neighbour, or is so close that all may be copies.
        is_match = (squares < 0.6 * squares[:, -1:]) | (squares < 150)
        votes = Counter(self.owners[found[is_match]].tolist())
        return [other for other, count in votes.most_common(_CANDIDATES) if count >= 3]

    def group_of(self, start: int, limit: int) -> set[int]:
        """A photograph, its copies and theirs. The search ends once they are more than `limit`."""
        group, waiting = {start}, [start]
        while waiting and len(group) <= limit:
            own = self.sketches[waiting.pop()]
            for view in (own, own.mirrored()):
                copies = set(np.flatnonzero(self.signatures @ signature(view.thumbnail) > _SAME_WHOLE).tolist())
                unsure = set(self._candidates(view)) - group - copies
                copies |= {other for other in unsure if _overlap(view, self.sketches[other])}
                waiting += sorted(copies - group)
                group |= copies
        return group

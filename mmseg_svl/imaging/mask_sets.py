"""One reading for a whole set of masks. A mask of all 1 is all shadow in a 0/1 set, and empty in a 1/2 set."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mmseg_svl.imaging.mask_survey import Survey, survey
from mmseg_svl.imaging.masks import LABEL_IDS, MaskReading, Value, as_value, distance, read_drawing, spell
from mmseg_svl.imaging.outlines import Outlines
from mmseg_svl.utils.errors import UserError, name_some, refuse_all
from mmseg_svl.utils.parallel import attempt_each
from mmseg_svl.utils.storage import StrPath, remembered
from mmseg_svl.version import __version__

_BLACK: Value = (0,)
_WHITES = ((255,), (65535,))
_ADVICE = "Say which is shadow with --shadow-value, and which to leave out with --ignore-value."

Given = float | str | Sequence[float | str] | None
Labels = str | Sequence[str] | None
Classes = dict[Value, StrPath]  # each with a file that holds it


def _parse(given: Given) -> tuple[Value, ...]:
    items = [] if given is None else [given] if isinstance(given, str | int | float) else given
    try:
        numbers = [[float(number) for number in str(item).split(",")] for item in items]
    except ValueError:
        numbers = [[]]
    if not all(len(item) in (1, 3) and all(map(math.isfinite, item)) for item in numbers):
        raise UserError(f"A mask's value is one number, or a colour such as 255,0,0. Not {given!r}.")
    return tuple(map(as_value, numbers))


@dataclass(frozen=True)
class MaskOptions:
    """What the user says of a set. A number also names a palette's index, and a label in one colour channel."""

    shadow: tuple[Value, ...] = ()
    ignore: tuple[Value, ...] = ()
    labels: tuple[str, ...] = ()  # the classes that are shadow, in a labelling tool's files

    @staticmethod
    def of(shadow_value: Given = None, ignore_value: Given = None, label: Labels = None) -> "MaskOptions":
        labels = (label,) if isinstance(label, str) else tuple(label or ())
        options = MaskOptions(_parse(shadow_value), _parse(ignore_value), labels)
        if both := set(options.shadow) & set(options.ignore):
            raise UserError(f"{spell(min(both))} can't be both shadow and ignored.")
        return options


def _span(values: Collection[Value]) -> float:
    return distance(min(values, key=np.mean), max(values, key=np.mean)) if values else 0


def _is_an_edge(trace: Value, classes: Collection[Value]) -> bool:
    """Whether it is a blend of the darkest class and another, give or take a codec's ringing."""
    if len(classes) < 2:
        return trace in classes
    start = np.broadcast_to(min(classes, key=np.mean), 3)
    for end in classes:
        along = end - start
        share = np.clip((trace - start) @ along / (along @ along or 1), 0, 1)
        if distance(trace, start + share * along) <= max(2, 0.35 * _span(classes)):
            return True
    return False


def _classes(surveys: Sequence[Survey]) -> Classes:
    exact: Classes = {}
    noisy: Classes = {}
    traces: Classes = {}
    ringing: Classes = {}
    for file in surveys:
        for value in file.areas:
            (noisy if file.is_noisy else exact).setdefault(value, file.path)
        for value in file.traces:
            (ringing if file.is_lossy else traces).setdefault(value, file.path)
    classes: Classes = {}
    noise = _span([*exact, *noisy, *traces, *ringing]) / 16
    brightest = max([*exact, *noisy], key=np.mean, default=_BLACK)
    for value, path in [*sorted(exact.items(), key=lambda item: -np.mean(item[0])), *sorted(noisy.items())]:
        # An exact 1 is a label beside 0, but an exact 254 is only an off-white.
        may_merge = value not in exact or (distance(value, brightest) <= noise and max(value) > LABEL_IDS)
        if not (may_merge and any(distance(value, other) <= noise for other in classes)):
            classes[value] = path
        if len(classes) > 256:
            return classes
    anchor = next(iter(classes), _BLACK)
    for value in sorted(traces, key=lambda value: -distance(value, anchor)):
        if not _is_an_edge(value, classes) and len(classes) <= 256:
            classes[value] = traces[value]
    if len(classes) < 2:  # every shadow may be too small for a flat inside
        classes |= sorted(ringing.items(), key=lambda item: distance(item[0], anchor))[-1:]
    return classes


class _Set:
    def __init__(self, surveys: Sequence[Survey]) -> None:
        self.surveys, self.classes = surveys, _classes(surveys)
        self.indices = {pair for file in surveys for pair in file.indices}
        self.is_soft = any(file.is_noisy for file in surveys)

    def refuse(self, problem: str, values: Iterable[Value], advice: str = _ADVICE) -> UserError:
        ordered = sorted(values, key=np.mean)
        places = [f"{spell(value)} in {self.classes[value]}" for value in ordered]
        listed = name_some(list(map(spell, ordered)), separator=", " if len(max(ordered, key=len)) == 1 else "; ")
        return UserError(f"{problem} ({listed}). There is {name_some(places, 4, '; ')}. {advice}")

    def named(self, name: Value) -> list[Value]:
        """The classes that a user's value may mean."""
        noise = _span(self.classes) / 16 if self.is_soft and name not in self.classes else 0
        if found := [value for value in self.classes if distance(value, name) <= noise]:
            return found
        in_palette = [value for value in self.classes if len(name) == 1 and (value, name[0]) in self.indices]
        return in_palette or [value for value in self.classes if sorted(value) == [0, 0, *name]]

    def void(self) -> list[Value]:
        """255 beside two labels, where some file holds it together with 1."""
        one, top = self.named((1,)), self.named((255,))
        if len(self.classes) == 3 and len(one) == len(top) == 1 and one != top:
            return top if any({*one, *top} <= {*file.areas, *file.traces} for file in self.surveys) else []
        return []

    def take_nodata_as_class(self, options: MaskOptions) -> bool:
        """GIS tools often call a mask's background nodata. It is a class, if the set lacks one without it."""
        nodata: Classes = {(file.nodata,): file.path for file in self.surveys if file.nodata in (0, 255)}
        left = {value: path for value, path in nodata.items() if value not in options.ignore}
        if not left or not (len(self.classes) < 2 or set(left) & set(options.shadow)):
            return False
        self.classes |= left
        if _BLACK not in left and not options.shadow:
            raise self.refuse("The masks' nodata value may be their shadow", self.classes)
        return True

    def chosen(self, names: Sequence[Value], left: list[Value]) -> list[Value]:
        shadow = []
        for name in names:
            found = [value for value in self.named(name) if value in left]
            if len(found) > 1:
                raise self.refuse(f"{spell(name)} fits several colours", found)
            if not found and len(left) > 1:
                raise self.refuse(f"No mask holds the shadow value {spell(name)}", left)
            shadow += found or [name]
        return shadow

    def evident(self, left: list[Value]) -> Value:
        """The shadow among the classes that are left, darkest first, if there is one likely reading."""
        match left:
            case [] | [(0,)]:
                return _WHITES[0]
            case [value] if value in _WHITES:
                return value
            case [_]:
                raise self.refuse("All masks hold one value, which may be shadow or background", left)
            case [dark, bright] if dark == _BLACK or len(dark) == len(bright) == 1:
                return bright
            case [_, _] if sorted(index for _, index in self.indices) == [0, 1]:
                return self.named((1,))[0]
            case [_, _]:
                raise self.refuse("Either of two colours may be the shadow", left)
        raise self.refuse("The masks hold more than one class besides the background", left)


def _without_codec_error(value: Value) -> Value:
    return tuple(0 if number <= 16 else 255 if 239 <= number <= 255 else number for number in value)


def _settle_transparency(surveys: Sequence[Survey]) -> tuple[Sequence[Survey], dict[str, Any]]:
    """Alpha is the shape, unless some file shows that it is only a margin, or the files differ in their paint."""
    paints = sorted({file.paint for file in surveys if file.paint})
    if any(file.has_margin for file in surveys) or any(distance(paint, paints[0]) > LABEL_IDS for paint in paints):
        on_black = [file._replace(areas=(_BLACK, file.paint), traces=()) if file.paint else file for file in surveys]
        return on_black, {"alpha_is_margin": bool(paints)}
    if any(file.has_two_paints for file in surveys):
        return surveys, {}
    shaped = [file for file in surveys if not (file.is_opaque and set(file.areas) & set(paints))]
    return shaped, {"paint": tuple(paints)}


def _reading_of_labels(files: Iterable[StrPath], options: MaskOptions) -> MaskReading | None:
    if not isinstance(first := next(iter(files), None), Outlines):
        return None
    if options.shadow:
        raise UserError(f"{first.file} has classes, not values. In place of --shadow-value, name one with --label.")
    return MaskReading(label=first.label)


def decide(surveys: Sequence[Survey], options: MaskOptions) -> MaskReading:
    if reading := _reading_of_labels((file.path for file in surveys), options):
        return reading
    if not options.shadow and (photographs := [file.path for file in surveys if file.is_photograph]):
        raise UserError(
            f"These look like photographs, not masks: {name_some(photographs, 3)}. Are two folders swapped? "
            "If they are very soft masks, name their white with --shadow-value."
        )
    surveys, transparency = _settle_transparency(surveys)
    masks = _Set(surveys)
    nodata_is_class = masks.take_nodata_as_class(options)
    ignored = [value for name in options.ignore for value in masks.named(name) or [name]]
    if not options.ignore and (255,) not in options.shadow:
        ignored = masks.void()
    left = sorted((value for value in masks.classes if value not in ignored), key=np.mean)
    shadow = masks.chosen(options.shadow, left) or [masks.evident(left)]
    background = [value for value in left if value not in shadow] or [_WHITES[0] if _BLACK in shadow else _BLACK]
    if masks.is_soft and 128 < _span(left) <= 255 and len(left) == 2:
        background, shadow = ([as_value(list(_without_codec_error(x))) for x in part] for part in (background, shadow))
    return MaskReading(tuple(background), tuple(shadow), tuple(ignored), not nodata_is_class, **transparency)


def survey_file(path: StrPath) -> Survey:
    return survey(read_drawing(path), path)


def read_set(files: Collection[StrPath], options: MaskOptions) -> MaskReading:
    """Decode every mask once. The reading is kept in the cache, for other ranks and later runs."""
    if reading := _reading_of_labels(files, options):
        return reading

    def compute() -> dict[str, Any]:
        return asdict(decide(refuse_all(attempt_each(survey_file, files)), options))

    fields = remembered(("reading", __version__, options), files, compute)
    values = {key: tuple(map(tuple, x)) for key, x in fields.items() if isinstance(x, list)}
    return MaskReading(**fields | values)

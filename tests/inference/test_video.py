"""Videos as phones and cameras save them."""

import csv
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
import tiny
from PIL import Image

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.imaging.synthetic import shadow_scene
from mmseg_svl.imaging.video import open_video

SCENE, OTHER = (shadow_scene(np.random.default_rng(seed), (130, 400))[0] for seed in (3, 5))


def pan(count, scene=SCENE, noise=0):
    random = np.random.default_rng(0)
    views = (scene[:96, 2 * step : 2 * step + 128] for step in range(count))
    return [np.uint8((view + random.normal(0, noise, view.shape)).clip(0, 255)) for view in views]


def record(file, frames, times=None, rotation=0, pixels="yuv420p", options=None, **colour):
    with av.open(file, "w", options=options) as container:
        stream = container.add_stream("h264", 25, {"crf": "8", "preset": "veryfast"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *frames[0].shape[:2], pixels
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        stream.set_display_rotation(rotation)
        for key, value in colour.items():
            setattr(stream.codec_context, key, value)
        for rgb, time in zip(frames, times or range(0, 10**6, 40)):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            space = {"dst_colorspace": {1: "ITU709", 9: "BT2020"}.get(colour.get("colorspace"))}
            frame = frame.reformat(format=pixels, dst_color_range=colour.get("color_range"), **space)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file


def shown(file):
    with open_video(file) as video:
        return list(video.frames())


@pytest.fixture(scope="module")
def detector(model):
    return ShadowDetector.load(model)


@pytest.fixture
def predict(model, cli, tmp_path):
    return lambda *given, **options: cli("predict", *given, "--model", model, "--out", tmp_path / "out", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"rotation": 90},
        {"rotation": -90},
        {"rotation": 180},
        {"pixels": "yuv420p10le"},
        {"colorspace": 1},
        {"color_range": 2},
    ],
    ids=str,
)
def test_frames_are_as_a_player_shows_them(options, tmp_path):
    frames = [np.uint8(frame * [1, 0.6, 0.8]) for frame in pan(2)]
    stored = [np.rot90(frame, -options.get("rotation", 0) // 90) for frame in frames]
    assert np.abs(shown(record(tmp_path / "x.mp4", stored, **options))[1].rgb - frames[1].astype(int)).mean() < 2.5


@pytest.mark.parametrize(("curve", "white"), [(16, 0.58), (18, 0.75)])
def test_hdrs_reference_white_is_bright(curve, white, tmp_path):
    frame = np.uint8(np.repeat(np.linspace(0, 255 * white, 128), 3).reshape(1, -1, 3).repeat(96, 0))
    file = record(
        tmp_path / "x.mov", [frame] * 2, pixels="yuv420p10le", color_trc=curve, color_primaries=9, colorspace=9
    )
    ramp = shown(file)[1].rgb[48, :, 1]
    assert ramp[0] < 10 and ramp[-1] > 255 * white + 10 and ramp[64] < ramp[-1] / 2


@pytest.mark.parametrize("suffix", [".mp4", ".MKV"])
def test_masks_ratios_and_the_overlay_keep_uneven_times(suffix, predict, detector, tmp_path):
    times, out = [0, 33, 50, 200, 217, 900], tmp_path / "out"
    file = record(tmp_path / f"clip{suffix}", [x[:95, :127] for x in pan(6)], times, pixels="yuv444p")
    assert "1 predicted" in predict(file) and "1 already done" in predict(file)
    rows = list(csv.DictReader((out / "shadow_ratios.csv").open()))
    assert [(x["mask"], 1000 * float(x["seconds"])) for x in rows] == [
        (f"clip/00000{i}.png", x) for i, x in enumerate(times)
    ]
    overlay = shown(out / "_overlay/clip.mp4")
    assert [1000 * frame.start for frame in overlay] == times and overlay[-1].length == shown(file)[-1].length
    for row, frame, result in zip(rows, overlay, detector.video(file), strict=True):
        assert np.array_equal(tiny.pixels(out / row["mask"]) > 0, result.mask) and result.seconds == float(
            row["seconds"]
        )
        assert np.abs(frame.rgb[:95, :127] - result.overlay().astype(int)).mean() < 6


def test_masks_are_steadier_and_start_afresh_at_a_cut(detector):
    frames = pan(30, noise=12) + pan(2, OTHER)
    steady, single = ([x.mask for x in results] for results in (detector.video(frames), detector(frames)))
    flips = [sum((a[:, 2:] ^ b[:, :-2]).sum() for a, b in zip(masks[:29], masks[1:])) for masks in (steady, single)]
    assert flips[0] < flips[1] / 2 and np.mean(np.equal(steady, single)) > 0.95
    assert np.array_equal(steady[30], single[30])


def test_a_moving_shadow_leaves_no_trail(detector):
    frames, truths = [], np.zeros((12, 96, 128), bool)
    for step, truth in enumerate(truths):
        truth[30:66, 7 * step : 7 * step + 36] = True
        frames.append(np.uint8(np.where(truth[..., None], [0.38, 0.43, 0.52], 1) * [190, 185, 175]))
    steady, single = (np.array([x.mask for x in results]) for results in (detector.video(frames), detector(frames)))
    assert (single & truths).sum() > 0.8 * truths.sum() and (steady ^ truths).sum() <= (
        single ^ truths
    ).sum() + 0.02 * truths.sum()


def test_a_stopped_run_goes_on_to_the_same_masks(predict, tmp_path):
    predict(file := record(tmp_path / "clip.mp4", pan(100, noise=12)), "--save", "prob,overlay")
    whole, out = shutil.copytree(tmp_path / "out", tmp_path / "whole"), tmp_path / "out"
    for lost in [*sorted(out.rglob("0*.png"), key=lambda x: x.name)[2 * 71 :], out / "_overlay/clip.mp4"]:
        lost.unlink()
    kept = (out / "clip/000070.png").stat().st_mtime_ns
    predict(file, "--save", "prob,overlay")
    assert (out / "clip/000070.png").stat().st_mtime_ns == kept and len(shown(out / "_overlay/clip.mp4")) == 100
    for written in [*whole.rglob("*.png"), whole / "shadow_ratios.csv"]:
        assert (out / written.relative_to(whole)).read_bytes() == written.read_bytes()


@pytest.mark.parametrize(("suffix", "options"), [(".mp4", {"movflags": "faststart"}), (".mkv", None)])
def test_a_truncated_file_keeps_its_good_frames(suffix, options, predict, detector, tmp_path):
    file = record(tmp_path / f"clip{suffix}", pan(40, noise=12), options=options)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    assert "cut short" in predict(file, status=1)
    assert 15 < len(list((tmp_path / "out/clip").iterdir())) == len(shown(tmp_path / "out/_overlay/clip.mp4")) < 30
    with pytest.raises(UserError, match="cut short"):
        list(detector.video(file))


def test_a_folders_videos_need_the_flag_and_a_bad_one_stops_no_other(predict, detector, tmp_path):
    (folder := tmp_path / "in").mkdir()
    record(folder / "x.mov", pan(2))
    assert "add --video" in predict(folder, status=1)
    Image.fromarray(SCENE).save(folder / "x.jpg")
    (folder / "list.mp4").write_text("ffconcat version 1.0\nfile x.mov\n")
    assert "1 predicted" in predict(folder)
    assert "list.mp4: not a video" in predict(folder, "--video", status=1)
    assert sorted(str(x.relative_to(tmp_path / "out")) for x in (tmp_path / "out").rglob("*.png")) == [
        "x.mov/000000.png",
        "x.mov/000001.png",
        "x.png",
    ]
    with pytest.raises(UserError, match="ShadowDetector.video"):
        detector(folder / "x.mov")

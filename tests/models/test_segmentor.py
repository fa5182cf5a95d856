import numpy as np
import pytest
import tiny
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmseg.registry import MODELS

import mmseg_svl
from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.imaging.images import read_image
from mmseg_svl.models.head import Prediction


@pytest.fixture
def segmentor(weights):
    return tiny.build("svl_detail_open.py", weights).eval().requires_grad_(False)


def with_tta(segmentor, config, image):
    views = pseudo_collate([Compose(config.tta_pipeline)({"img": image})])
    return MODELS.build(config.tta_model | {"module": segmentor}).test_step(views)[0]


def test_the_threshold_is_a_half(segmentor):
    segmentor.decode_head.run = lambda features: Prediction(torch.tensor([[[[-2, -0.4, 2]]]]), {})
    assert segmentor.predict(torch.zeros(1, 3, 1, 3))[0].pred_sem_seg.data.tolist() == [[[0, 0, 1]]]


def test_tta_on_negative_logits_is_empty(segmentor, trained):
    segmentor.decode_head.run = lambda features: Prediction(torch.full((1, 1, 8, 8), -5.0), {})
    assert not with_tta(segmentor, trained.cfg, np.zeros((20, 30, 3), np.uint8)).pred_sem_seg.data.any()


def test_tta_gives_a_mirrored_image_the_mirrored_result(segmentor, trained):
    image = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    plain, mirrored = (with_tta(segmentor, trained.cfg, x).seg_logits.data for x in (image, image[:, ::-1]))
    torch.testing.assert_close(plain, mirrored.flip(2), atol=1.1 / 255, rtol=0)


def test_a_model_averages_the_views_of_its_test_cfg(segmentor):
    def logit(x):
        return torch.tensor(float(x.shape[2])) / 64 + x[:, :1]

    segmentor.extract_feat, segmentor.decode_head.explain = lambda x: x, lambda x: Prediction(logit(x), {})
    segmentor.test_cfg.update(scales=[1, 0.5], flip=True)
    ramp = torch.linspace(-1, 1, 64).expand(1, 3, 64, 64)
    torch.testing.assert_close(segmentor.probabilities(ramp)[0].logit(), 0.75 + ramp[:, :1], atol=0.02, rtol=0)


@pytest.mark.parametrize("name", ["svl_sbu.py", "dark_region_sbu.py", "svl_detail_sbu.py"])
def test_nan_from_the_backbone_is_an_error(name, weights):
    segmentor = tiny.build(name, weights).eval().requires_grad_(False)
    next(getattr(segmentor.backbone, "vit", segmentor.backbone).parameters()).fill_(torch.nan)
    with pytest.raises(UserError, match="not finite"):
        segmentor.predict(torch.randn(1, 3, 64, 64))


def test_every_api_gives_the_test_loops_mask(trained, checkpoint, data, tmp_path, cli):
    config = trained.cfg.copy()
    config.merge_from_dict({"model.test_cfg.crf": True, "test_evaluator.output_dir": str(tmp_path / "loop")})
    config.work_dir, config.load_from = str(tmp_path), str(checkpoint)
    tiny.RUNNERS.build(config).test()
    file = data / "shadows/val/images/synthetic_0002.png"
    expected, bgr = tiny.pixels(tmp_path / "loop" / file.name) > 0, read_image(file)[..., ::-1]
    assert 0.05 < expected.mean() < 0.95

    cli("export", checkpoint, "--out", tmp_path / "model")
    cli("predict", file.parent, "--model", tmp_path / "model", "--crf", "--out", tmp_path / "command")
    for written in (tmp_path / "loop").glob("*.png"):
        assert np.array_equal(tiny.pixels(written), tiny.pixels(tmp_path / "command" / written.name))
    assert np.array_equal(ShadowDetector.load(tmp_path / "model", crf=True)(file).mask, expected)

    config_file = str(tiny.saved(config, tmp_path / "config.py"))
    stock = mmseg_svl.init_model(config_file, str(checkpoint), device="cpu")
    inferencer = mmseg_svl.MMSegInferencer(config_file, str(checkpoint), device="cpu")
    for source in (str(file), bgr, str(file)):
        assert np.array_equal(mmseg_svl.inference_model(stock, source).pred_sem_seg.data[0], expected)
        assert np.array_equal(inferencer(source)["predictions"], expected)

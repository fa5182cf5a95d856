import re

import pytest
import tiny

from mmseg_svl.export.cost import measure


def test_the_vit_is_counted_with_its_attention(weights, tmp_path):
    def cost(depth):
        config = tiny.config("svl_open.py", weights, tmp_path)
        config.model.backbone.out_indices = [0, 0, 0, 0, depth - 1]
        return measure(str(tiny.saved(config, tmp_path / f"{depth}.py")), device="cpu")

    one, two, tokens = cost(1), cost(2), 1 + 4 + (tiny.SIZE // 16) ** 2
    assert two.flops - one.flops == 2 * (6 * tokens * tiny.WIDTH**2 + 2 * tokens**2 * tiny.WIDTH)
    assert two.frozen - one.frozen == pytest.approx(6 * tiny.WIDTH**2, rel=0.1) and two.trained == one.trained


def test_the_command_takes_a_config_a_checkpoint_and_a_model(trained, checkpoint, model, tmp_path, cli):
    config = tiny.saved(trained.cfg, tmp_path / "x.py")
    (figures,) = {cli("profile", source).partition("Latency")[0] for source in (config, checkpoint, model)}
    assert f"Trained parameters: {sum(x.numel() for x in trained.model.parameters()):,}" in figures
    output = cli("profile", config, "--cfg-options", "model.data_preprocessor.input_size=96")
    assert "96×96" in output and re.search(r"Latency: [\d.]+ ms", output)

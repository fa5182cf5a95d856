import sys

import average_checkpoints
import pytest
import torch
from safetensors.torch import load_file


def test_adapters_in_different_bases_average_as_their_products_do():
    up, down, turn = torch.randn(6, 2), torch.randn(2, 5), torch.randn(2, 2)
    factors = [(up, down), (3 * up @ turn, turn.inverse() @ down)]
    mean = average_checkpoints.average([{"b.tuned.0.x_up": x, "b.tuned.0.x_down": y} for x, y in factors])
    torch.testing.assert_close(mean["b.tuned.0.x_up"] @ mean["b.tuned.0.x_down"], 2 * up @ down, atol=1e-4, rtol=0)


def test_the_mean_keeps_all_terms_and_exports_at_another_size(checkpoint, tmp_path, monkeypatch, cli):
    other, key = torch.load(checkpoint, weights_only=False), "decode_head.coarse.bias"
    expected = other["state_dict"][key] + 1
    other["state_dict"][key] += 2
    other["meta"]["terms"] = "For owls only."
    torch.save(other, tmp_path / "other.pth")
    monkeypatch.setattr(sys, "argv", ["", str(checkpoint), f"{tmp_path}/other.pth", f"--out={tmp_path}/mean.pth"])
    average_checkpoints.main()
    with pytest.raises(FileExistsError):
        average_checkpoints.main()

    size, model = ["--cfg-options", "model.data_preprocessor.input_size=96"], tmp_path / "model"
    cli("export", tmp_path / "mean.pth", "--out", model, *size)
    torch.testing.assert_close(load_file(model / "model.safetensors")[key], expected)
    assert "96×96" in (card := (model / "README.md").read_text()) and "For owls only." in card
    assert "a model folder has none" in cli("export", model, "--out", tmp_path / "again", *size, status=1)


def test_checkpoints_on_different_backbones_are_refused(checkpoint, tmp_path, monkeypatch, capsys):
    other = torch.load(checkpoint, weights_only=False)
    other["state_dict"]["backbone.fingerprint"] += 1
    torch.save(other, tmp_path / "other.pth")
    monkeypatch.setattr(sys, "argv", ["", str(checkpoint), f"{tmp_path}/other.pth", f"--out={tmp_path}/mean.pth"])
    with pytest.raises(SystemExit):
        average_checkpoints.main()
    assert "different backbones" in capsys.readouterr().err and not (tmp_path / "mean.pth").exists()

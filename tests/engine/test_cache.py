import errno
import shutil

import pytest
import tiny
import torch

from mmseg_svl.engine import cache as cache_module
from mmseg_svl.engine.cache import FeatureCache
from mmseg_svl.models.backbones import FrozenViT


def encode(pixels):
    return [pixels.flatten(2).mT.sin() * torch.tensor([1.0, 1, 300]) * layer for layer in (1, 2)]


def make(folder, identity="a", bits=16, budget=1e9, patience=99):
    return FeatureCache(folder, identity, bits, budget, patience)


def call(cache, pixels, dtype=torch.float32):
    return torch.stack(cache(pixels, encode, dtype))


def entries(folder):
    return sorted(folder.glob("*.safetensors"))


@pytest.mark.parametrize("bits", [16, 8])
def test_a_miss_is_rounded_as_a_hit_is(tmp_path, bits):
    pixels, first, second = torch.rand(3, 3, 4, 4) + 0.5, make(tmp_path, bits=bits), make(tmp_path, bits=bits)
    missed = call(first, pixels[:2])
    mixed = call(second, pixels.flip(0))
    assert torch.equal(mixed.flip(1)[:, :2], missed) and (second.hits, second.misses) == (2, 1)
    torch.testing.assert_close(missed, torch.stack(encode(pixels[:2])), rtol=0.02, atol=0)


def test_nothing_stale_is_ever_hit(tmp_path):
    pixels = torch.zeros(1, 3, 4, 4)
    call(make(tmp_path), pixels)
    call(make(tmp_path), pixels + 1e-7)
    call(make(tmp_path), pixels.view(1, 3, 2, 8))
    call(make(tmp_path), pixels, torch.bfloat16)
    call(make(tmp_path, identity="b"), pixels)
    call(make(tmp_path, bits=8), pixels)
    assert len(entries(tmp_path)) == 6


def test_the_identity_covers_weights_and_layers_but_not_the_path(weights, tmp_path):
    folders = weights / "dinov3", shutil.copytree(weights / "dinov3", tmp_path / "copy")
    same = [FrozenViT(str(folder), (0, 2)).identity() for folder in folders]
    others = [FrozenViT(str(folders[0]), (1, 2)), FrozenViT(tiny.save_dinov3(tmp_path / "other", 1), (0, 2))]
    assert same[0] == same[1] and len({same[0], *(backbone.identity() for backbone in others)}) == 3


def test_a_flipped_byte_is_noticed_and_mended(tmp_path):
    pixels = torch.randn(1, 3, 4, 4)
    expected, (file,) = call(make(tmp_path), pixels), entries(tmp_path)
    whole = file.read_bytes()
    file.write_bytes(whole[:-9] + bytes([whole[-9] ^ 64]) + whole[-8:])
    assert torch.equal(call(make(tmp_path), pixels), expected) and file.read_bytes() == whole


def test_a_damaged_entry_and_a_full_disk_change_nothing(tmp_path, monkeypatch):
    pixels = torch.randn(2, 3, 4, 4)
    expected = call(make(tmp_path), pixels)
    entries(tmp_path)[0].write_bytes(entries(tmp_path)[0].read_bytes()[:-9])

    def fill_the_disk(tensors, file):
        file.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache_module, "save_file", fill_the_disk)
    assert torch.equal(call(make(tmp_path), pixels), expected) and not list(tmp_path.glob(".partial*"))


@pytest.mark.parametrize("limit", [{"budget": 3000}, {"patience": 4}])
def test_writing_stops_at_the_budget_or_when_nothing_repeats(tmp_path, limit):
    cache = make(tmp_path, **limit)
    for pixels in torch.randn(10, 1, 3, 4, 4):
        torch.testing.assert_close(call(cache, pixels), torch.stack(encode(pixels)), rtol=0.01, atol=0)
    assert len(entries(tmp_path)) == 4


def test_a_second_run_never_calls_the_backbone_and_trains_the_same(weights, tmp_path, monkeypatch, on_cpu):
    heads = []
    for run in ("first", "second"):
        config = tiny.config("svl_open.py", weights, tmp_path / run, steps=3)
        config.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
        heads.append(tiny.train(config).model.decode_head.state_dict())
        monkeypatch.setattr(FrozenViT, "_encode", None)
    torch.testing.assert_close(*heads)

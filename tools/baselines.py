"""What the published programs do, for the benchmark: eager float32, every layer as the papers word it, the backbone
on every step, one image at a time, then pydensecrf. It shares no code with the package, and has random weights."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
import transformers
from PIL import Image
from pydensecrf.densecrf import DenseCRF2D
from torch import Tensor, nn

transformers.logging.disable_progress_bar()


def seconds(work: Callable[[], object], repeats: int, warm_up: bool = True) -> float:
    """The median time of `work`. Both sides of the benchmark are timed with this."""
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return float(np.median(times[warm_up:]))


def resize(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear")


def bce(logits: Tensor, mask: Tensor, region: Tensor | float = 1.0) -> Tensor:
    weights = (mask * (1 - mask.mean()) + (1 - mask) * mask.mean()) * region
    return F.binary_cross_entropy_with_logits(logits, mask, weights)


class SVL(nn.Module):
    def __init__(self, backbone: Path) -> None:
        super().__init__()
        self.backbone = transformers.AutoModel.from_pretrained(backbone).requires_grad_(False)
        self.cls, self.patch, self.text = (nn.Linear(width, 1024, bias=False) for width in (1024, 1024, 768))
        self.weights, self.ratio = nn.Parameter(torch.full((2, 4), 0.25 / 0.07)), nn.Linear(1, 1)
        self.skip, self.gate = nn.Conv2d(1024, 16, 1, bias=False), nn.Conv2d(16, 16, 1)
        layers: list[nn.Module] = []
        for index, (inputs, outputs) in enumerate(zip(widths := (18, 64, 64, 64, 32, 32, 16, 16, 8, 8), widths[1:])):
            layers += [nn.Upsample(scale_factor=2, mode="bilinear")] * (index % 2)
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.GELU()]
        self.decoder = nn.Sequential(*layers, nn.Conv2d(8, 1, 1))

    def forward(self, image: Tensor, mask: Tensor | None = None) -> Tensor:
        """The logits, or the loss if there is a mask."""
        states = self.backbone(image, output_hidden_states=True).hidden_states
        text, maps, scene = F.normalize(self.text(image.new_ones(768)), dim=0), torch.zeros(()), torch.zeros(())
        for weights, tokens in zip(self.weights.T, states[6::6]):
            cls = F.normalize(self.cls(tokens[:, :1]), dim=2)
            patches = F.normalize(self.patch(F.layer_norm(tokens[:, 5:], [1024])), dim=2)
            maps = maps + weights[:, None] * torch.stack([(patches * x).sum(2) for x in (cls, text)], dim=1)
            scene = scene + weights[0] * (cls * text).sum(2)
        maps = maps.unflatten(2, (32, 32))
        skip = self.skip(F.layer_norm(states[3][:, 5:], [1024]).mT.unflatten(2, (32, 32)).contiguous())
        logits = self.decoder(torch.cat([maps, skip * self.gate(skip).sigmoid()], dim=1))
        if mask is None:
            return logits
        ratio_loss = F.smooth_l1_loss(self.ratio(scene).sigmoid(), mask.mean((2, 3)))
        return ratio_loss + sum(bce(resize(x, mask), mask) for x in (logits, *maps.split(1, dim=1)))


def conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)


def units(*layers: tuple[int, ...]) -> nn.Sequential:
    return nn.Sequential(*(m for x in layers for m in (conv(*x), nn.BatchNorm2d(x[1]), nn.ReLU(inplace=True))))


class DarkRegion(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        net = torchvision.models.resnext101_32x8d()
        stem, first = nn.Sequential(net.conv1, net.bn1, net.relu), nn.Sequential(net.maxpool, net.layer1)
        self.stages = nn.ModuleList([stem, first, net.layer2, net.layer3, net.layer4])
        widths = zip((64, 256, 512, 1024, 2048), (64, 128, 256, 512, 512))
        self.reductions = nn.ModuleList(units((inputs, width, 3), (width, 32)) for inputs, width in widths)
        self.residuals = nn.ModuleList(units((c, 64), (64, 64, 3), (64, c))[:-1] for c in (128, 96, 64, 64))
        self.fusions = nn.ModuleList(units((c, 32), (32, 32, 3, 32), (32, 32))[:-1] for c in (128, 96, 64, 64))
        self.scores = nn.ModuleList(units((32, 32)).append(conv(32, 1)) for _ in range(4))
        self.drr = units((3, 64, 7), (64, 32, 3)).append(conv(32, 1))
        self.detectors = nn.ModuleList(
            nn.ModuleList([units((64, 32, 1, 32), (32, 32, 7, 8)), conv(64, 32, 1, 32), conv(32, 1)]) for _ in range(8)
        )
        self.merges = nn.ModuleList(conv(4, 1) for _ in range(3))

    def forward(self, image: Tensor, mask: Tensor | None = None) -> Tensor:
        x, reduced = image, []
        for stage, reduction in zip(self.stages, self.reductions):
            reduced.append(reduction(x := stage(x)))
        fused: list[Tensor] = []
        for level in (3, 2, 1, 0):
            x = torch.cat([*(resize(y, reduced[level]) for y in fused[::-1] or reduced[4:]), reduced[level]], dim=1)
            fused.insert(0, self.fusions[level](F.relu(x + self.residuals[level](x))))
        scores, dark = [score(resize(x, image)) for score, x in zip(self.scores, fused)], self.drr(image)
        local = []
        for index, (context, pixel, score) in enumerate(self.detectors):
            x = torch.cat([reduced[index % 4], fused[index % 4]], dim=1)
            local.append(score(resize(context(x) + pixel(x), image)))
        regions = [(dark > 0) & (scores[0] > 0), (dark > 0) & (scores[0] <= 0), dark <= 0]
        branches = zip(self.merges, (local[:4], local[4:], scores), regions)
        logits = sum(merge(torch.cat(maps, dim=1)) * region for merge, maps, region in branches)
        if mask is None:
            return logits
        whole = sum(bce(x, mask) for x in (logits, dark, *scores))
        return whole + sum(bce(x, mask, regions[index // 4]) for index, x in enumerate(local))


def crf(rgb: np.ndarray, probability: np.ndarray) -> np.ndarray:
    q = np.stack([1 - probability.ravel() / 255, probability.ravel() / 255])
    field = DenseCRF2D(rgb.shape[1], rgb.shape[0], 2)
    field.setUnaryEnergy((-np.log(q + 1e-8) / (1.05 / (1 + np.exp(-q)))).astype(np.float32))
    field.addPairwiseGaussian(sxy=3, compat=3)
    field.addPairwiseBilateral(sxy=60, srgb=5, rgbim=rgb, compat=5)
    return (255 * np.array(field.inference(1))[1]).astype(np.uint8).reshape(probability.shape)


def _build(device: str, backbone: Path | None) -> tuple[nn.Module, int]:
    torch.backends.cudnn.benchmark = True
    return (SVL(backbone).to(device), 512) if backbone else (DarkRegion().to(device), 320)


def time_backbone(device: str, backbone: Path | None) -> float:
    model, size = _build(device, backbone)
    bare = model.backbone if backbone else nn.Sequential(*model.stages)
    with torch.no_grad():
        return seconds(lambda: bare.eval()(torch.randn(1, 3, size, size, device=device)), 2)


def time_step(device: str, backbone: Path | None, batch: int) -> float:
    """For each sample."""
    model, size = _build(device, backbone)
    optimiser = torch.optim.SGD([x for x in model.parameters() if x.requires_grad], 1e-6, 0.9, weight_decay=5e-4)

    def step() -> None:
        optimiser.zero_grad()
        images, noise = (torch.rand(batch, channels, size, size, device=device) for channels in (3, 1))
        model(images, (noise > 0.8).float()).backward()
        optimiser.step()

    return seconds(step, 9 if device != "cpu" else 1 if backbone else 2) / batch


def time_predict(device: str, backbone: Path | None, files: Sequence[Path], out: Path) -> float:
    """For each file."""
    model, size = _build(device, backbone)

    def predict(file: Path) -> None:
        photo = Image.open(file).convert("RGB")
        image = torchvision.transforms.functional.to_tensor(photo.resize((size, size)))
        with torch.no_grad():
            probability = model.eval()((image[None].to(device) - 0.45) / 0.225).sigmoid()[0, 0].cpu().numpy()
        levels = Image.fromarray((255 * probability).astype(np.uint8)).resize(photo.size, Image.Resampling.BILINEAR)
        Image.fromarray(crf(np.array(photo), np.array(levels)) > 127).convert("L").save(out / f"{file.stem}.png")

    predict(files[0])
    return seconds(lambda: list(map(predict, files)), 1, warm_up=False) / len(files)


def time_crf(cases: Sequence[tuple[np.ndarray, np.ndarray]], repeats: int) -> float:
    return seconds(lambda: [crf(*case) for case in cases], repeats, warm_up=False) / len(cases)


def time_evaluate(predictions: Path, masks: Path) -> float:
    def evaluate() -> float:
        found = shadow = kept = other = np.int64(0)
        for file in sorted(masks.iterdir()):
            truth, mask = (np.array(Image.open(x / file.name).convert("L")) > 127 for x in (masks, predictions))
            found, shadow = found + np.sum(truth & mask), shadow + np.sum(truth)
            kept, other = kept + np.sum(~truth & ~mask), other + np.sum(~truth)
        return 100 - 50 * (found / shadow + kept / other)

    return seconds(evaluate, 3)

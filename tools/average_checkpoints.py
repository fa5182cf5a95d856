"""Average Runner checkpoints that were trained on from the same weights. The mean is steadier than any one of them."""

import argparse
from pathlib import Path

import torch
from torch import Tensor

from mmseg_svl.engine.checkpoints import read_checkpoint


def mean_adapter(ups: list[Tensor], downs: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The adapter of the same rank that is nearest to the mean of these. Their factors have no common basis."""
    basis, mixing = torch.linalg.qr(torch.cat(ups, 1) / len(ups))
    left, sizes, right = torch.linalg.svd(mixing @ torch.cat(downs), full_matrices=False)
    rank = len(downs[0])
    return basis @ left[:, :rank] * sizes[:rank], right[:rank].contiguous()


def average(states: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    every = {key: [state[key] for state in states] for key in states[0]}
    mean = {key: torch.stack(x).mean(0) if x[0].is_floating_point() else x[0] for key, x in every.items()}
    for name in [key.removesuffix("up") for key in mean if key.endswith("_up") and f"{key[:-2]}down" in mean]:
        mean[name + "up"], mean[name + "down"] = mean_adapter(every[name + "up"], every[name + "down"])
    return mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="+", type=Path)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="a new file")
    given = parser.parse_args()
    checkpoints = [read_checkpoint(file) for file in given.checkpoints]
    states = [checkpoint["state_dict"] for checkpoint in checkpoints]
    # A frozen backbone is there only as its fingerprint.
    kinds = [{key: x.tolist() if "fingerprint" in key else x.shape for key, x in state.items()} for state in states]
    if any(kind != kinds[0] for kind in kinds):
        parser.error("These checkpoints are of different models, or were trained on different backbones.")
    state = average(states)
    terms = "\n\n".join(dict.fromkeys(checkpoint["meta"].get("terms", "") for checkpoint in checkpoints)).strip()
    with given.out.open("xb") as file:
        torch.save({"meta": checkpoints[0]["meta"] | {"terms": terms}, "state_dict": state}, file)


if __name__ == "__main__":
    main()

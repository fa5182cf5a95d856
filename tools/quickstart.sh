#!/usr/bin/env bash
# Installs the package, trains SVL on a small synthetic set, and then runs the bundled model on real photographs.
source "$(dirname "$0")/environment.sh"
pip install --quiet --editable .
mkdir -p work_dirs
out=$(mktemp -d work_dirs/quickstart.XXXX)
export MMSEG_SVL_DATA=$out/synthetic

python - <<'PYTHON'
import os
from pathlib import Path

from mmseg_svl.imaging.synthetic import write_scenes

for seed, (split, count) in enumerate({"train": 48, "val": 12}.items()):
    write_scenes(Path(os.environ["MMSEG_SVL_DATA"], "shadows", split), count, seed=seed)
PYTHON
echo "Training SVL for 120 steps on generated scenes. The log is $out/train.log."
python tools/train.py configs/svl_open.py --work-dir "$out/svl" --cfg-options train_cfg.max_iters=120 \
    train_dataloader.batch_size=4 default_hooks.logger.interval=20 default_hooks.feature_cache.folder="$out/cache" |
    tee "$out/train.log" | grep --line-buffered -oE 'Iter\(train\) \[[ 0-9/]+\]|^[+|].*[+|]$'
rm -r "$out/cache"
echo "That BER is on synthetic scenes, and says nothing about photographs."
echo "Pictures:" "$out"/svl/*/vis_data/vis_image

mmseg-svl predict mmseg_svl/samples --out "$out/masks" --save mask,overlay
echo "The bundled model's overlays: $out/masks/_overlay. To go on: source $venv/bin/activate"

# The shipped models' last stage. Self-training passes on the teacher's dark things, so the negatives get the last word.
_base_ = "tuned.py"
load_from = "work_dirs/self_trained.pth"
sets = [_base_.pairs, dict(_base_.negatives, share=0.25), dict(_base_.overhead, share=0.04)]
pipeline = [*_base_.load, dict(_base_.views_anew, uncropped=0.35, negatives=0.02, lit_crops=0.03), *_base_.finish]
train_dataloader = dict(dataset=dict(datasets=sets, pipeline=pipeline))
optim_wrapper = dict(optimizer=dict(lr=2e-4))
train_cfg = dict(max_iters=120, val_interval=120)

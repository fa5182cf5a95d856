# The shipped models' third stage: on from the mean of two runs of tuned.py, which also labels data/unlabelled.
_base_ = "tuned.py"
load_from = "work_dirs/tuned.pth"
taught = dict(type="ModelLabelledDataset", images="unlabelled", teacher="work_dirs/teacher", share=0.18)
sets = [_base_.pairs, dict(_base_.negatives, share=0.07), dict(_base_.overhead, share=0.04), taught]
pipeline = [*_base_.load, dict(_base_.views_anew, uncropped=0.35, negatives=0.02, lit_crops=0.03), *_base_.finish]
train_dataloader = dict(dataset=dict(datasets=sets, pipeline=pipeline))
optim_wrapper = dict(optimizer=dict(lr=6e-4))
train_cfg = dict(max_iters=800, val_interval=800)

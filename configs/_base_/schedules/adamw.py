train_cfg = dict(type="ShadowTrainLoop", max_iters=600, val_interval=300)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.05))
# With no end, PolyLR decays to 0 at max_iters.
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=20, by_epoch=False),
    dict(type="PolyLR", power=0.9, eta_min=0, by_epoch=False),
]

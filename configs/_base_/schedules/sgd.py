train_cfg = dict(type="ShadowTrainLoop", max_iters=10000, val_interval=2500)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="SGD", lr=5e-3, momentum=0.9, weight_decay=5e-4))
# With no end, it decays to 0 at max_iters.
param_scheduler = [dict(type="PolyLR", power=0.9, eta_min=0, by_epoch=False)]

# For data with a validation set of its own, and a backbone whose features fit on a laptop's disk.
_base_ = "default_runtime.py"
default_hooks = dict(
    checkpoint=dict(interval=100, save_best="BER", less_keys=["BER", "loss"]),
    feature_cache=dict(enabled=True, budget_gb=20),
)

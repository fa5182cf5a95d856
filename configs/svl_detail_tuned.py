# svl_detail_open.py with a backbone whose last four blocks learn, at a size that a laptop can train.
_base_ = "svl_detail_open.py"
model = dict(data_preprocessor=dict(input_size=224), backbone=dict(tuned_blocks=4))
# Layer-wise decay: the last block learns at 2% of the head's rate, and each before it at 0.8 of the next one's.
rates = {f"backbone.tuned.{block}.": dict(lr_mult=0.02 * 0.8 ** (8 - block)) for block in range(9)}
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(rates, backbone=dict(lr_mult=0.02))))

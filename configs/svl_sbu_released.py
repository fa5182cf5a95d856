# SVL as the authors' released code trains it, where that departs from the paper.
_base_ = "svl_sbu.py"
model = dict(
    decode_head=dict(
        consistency=dict(
            width=768, projection=dict(type="PerLayerProjection"), layer_weights=dict(type="SoftmaxLayerWeights")
        ),
        loss_ratio=dict(kappa=0.25),
        auxiliary_weight=dict(final=0.05, begin=2000, end=14000),
    ),
    test_cfg=dict(interpolation="bicubic"),
)
train_cfg = dict(max_iters=20000)
# bias_lr_mult would leave out batch norm's biases.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={".bias": dict(lr_mult=2, decay_mult=0)}))

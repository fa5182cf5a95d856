# A new variant of SVL: only the text map, a softmax over the layers, and a heavier ratio loss.
_base_ = "../configs/svl_open.py"
model = dict(
    decode_head=dict(
        consistency=dict(maps=["local"], layer_weights=dict(type="SoftmaxLayerWeights")),
        loss_ratio=dict(loss_weight=0.5),
    )
)

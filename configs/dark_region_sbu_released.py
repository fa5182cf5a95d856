# The dark-region model as the authors' released code has it. Their published checkpoints need this config.
_base_ = "dark_region_sbu.py"
model = dict(
    decode_head=dict(
        analysis=dict(type="ReleasedDASA"),
        loss_region=dict(type="ReleasedRegionBCELoss"),
        loss_decode=dict(shadow_weight=1.1),  # 1.0 on ISTD
    )
)

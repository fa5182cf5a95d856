# The default recipe, with the photographs in data/no_shadow, which teach that a dark thing is not a shadow.
_base_ = "svl_detail_bundled.py"
pairs = dict(type="ShadowDataset", data_root="shadows", images="train/images", masks="train/masks")
negatives = dict(type="ShadowFreeDataset", images="no_shadow", share=0.05)
mix = dict(_delete_=True, type="MixedDataset", datasets=[pairs, negatives], pipeline=_base_.train_pipeline)
train_dataloader = dict(dataset=mix)

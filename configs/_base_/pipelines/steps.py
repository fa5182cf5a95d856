# The steps that all pipelines share. The scope picks this project's image reader.
load = [dict(type="LoadImageFromFile", _scope_="mmseg_svl"), dict(type="LoadShadowMask")]
resize = dict(type="PillowResize", interpolation="bicubic")  # to model.data_preprocessor.input_size
flip = dict(type="RandomFlip", prob=0.5)
pack = dict(type="PackShadowInputs")
pack_for_training = dict(type="PackShadowInputs", originals=False)
pack_both_flips = dict(type="TestTimeAug", transforms=[[dict(flip, prob=0.0), dict(flip, prob=1.0)], [pack]])
test_pipeline = [*load, resize, pack]
tta_pipeline = [*load, resize, pack_both_flips]

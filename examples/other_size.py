# Another input size, for training, testing, TTA, export and prediction.
_base_ = "../configs/svl_open.py"
model = dict(data_preprocessor=dict(input_size=392))

# Inherits an installed config, on any machine. mmengine runs this one line before the rest, so it imports for itself.
_base_ = __import__("mmseg_svl").config("svl_open.py")
model = dict(decode_head=dict(loss_decode=[dict(type="WeightedBCELoss"), dict(type="DiceLoss")]))

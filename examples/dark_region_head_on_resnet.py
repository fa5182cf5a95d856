# DarkRegionHead in a foreign project. WithPixels hands it the image along with the stock backbone's maps.
_base_ = "foreign_project.py"
custom_imports = dict(imports=["mmseg_svl"])
model = dict(
    backbone=dict(type="WithPixels", backbone=dict(type="ResNet", depth=18)),
    decode_head=dict(type="DarkRegionHead", in_channels=[64, 128, 256, 512]),
)

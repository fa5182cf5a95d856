# UCF is only tested on, with the model that was trained on SBU.
_base_ = "svl_sbu.py"
test_dataloader = dict(dataset=dict(type="UCFDataset"))

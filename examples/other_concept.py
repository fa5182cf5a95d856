# Another binary concept, by changing only the prompts and the data: data/water/{train,val}/{images,masks}.
_base_ = "../configs/svl_open.py"
phrases = ["a body of water", "a lake", "a river", "a puddle on the ground", "a flooded field"]
model = dict(decode_head=dict(consistency=dict(text=dict(phrases=phrases))))
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(data_root="water"))

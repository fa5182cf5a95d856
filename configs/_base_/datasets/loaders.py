# batch_size is the total over all processes.
train_dataloader = dict(
    num_workers=4,
    persistent_workers=False,
    pin_memory=True,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    batch_sampler=dict(type="TotalBatchSampler"),
)
val_dataloader = test_dataloader = dict(batch_size=1, num_workers=2, sampler=dict(type="DefaultSampler", shuffle=False))
val_evaluator = test_evaluator = dict(type="BERMetric")

custom_imports = dict(imports=["mmseg_svl"])
default_scope = "mmseg"
runner_type = "ShadowRunner"
# With no fixed seed, a resumed run would see another data order.
randomness = dict(seed=0)
env_cfg = dict(cudnn_benchmark=True, mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend="nccl"))

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="AtomicCheckpointHook", by_epoch=False, interval=500, max_keep_ckpts=2),
    visualization=dict(type="ShadowVisualizationHook"),
    feature_cache=dict(type="FeatureCacheHook", enabled=False, budget_gb=100),
)
visualizer = dict(type="SegLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")])
log_processor = dict(by_epoch=False)
log_level = "INFO"
load_from = None
resume = False

val_cfg = dict(type="ShadowValLoop")
test_cfg = dict(type="TestLoop")
tta_model = dict(type="ShadowTTAModel")

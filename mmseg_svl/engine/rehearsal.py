"""A fault in prediction should show before training, and not after it."""

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner


class Rehearsal(Hook):
    """Predicts one validation image before the first step. It changes neither the model nor the random numbers."""

    def before_train(self, runner: Runner) -> None:
        if runner.val_loop is None or runner.iter:
            return
        loader = runner.val_dataloader
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            runner.model.eval().val_step(loader.collate_fn([loader.dataset[0]]))
        runner.model.train()

_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
factor: 0.5
patience: 2  # epochs in which the training loss does not fall

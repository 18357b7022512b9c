"""Training by gradients, which is all of `training` that needs torch: losses, miners, networks and the trainer."""

"""Metric learning on a user's data: heads, fine-tuning and model selection. Only `gradients/` imports torch."""

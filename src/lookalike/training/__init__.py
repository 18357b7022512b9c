"""Teaching a model what "similar" means. Only `gradients/` imports torch."""

"""Picture towers on torch, for GPUs and for the architectures that have no graph of ours."""

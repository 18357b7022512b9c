"""Model architectures, weights, tokenizers and heads. `onnx/` and `torch/` run them."""

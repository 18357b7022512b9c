"""Build ONNX graphs from safetensors, quantise them, and run them on the CPU."""

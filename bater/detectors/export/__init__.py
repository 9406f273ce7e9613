"""Writing a detector as one ONNX file."""

"""PyTorch graphs, `.pt2` files and ONNX models, as MLIR that IREE converts rightly."""

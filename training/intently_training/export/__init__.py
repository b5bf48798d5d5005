"""From trained PyTorch models to a bundle's ONNX graphs and faiss index."""

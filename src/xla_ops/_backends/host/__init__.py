"""What NumPy and PyTorch share: steps that run the C++ kernels on the library's own memory."""

"""Speed and memory against plain PyTorch and MONAI: `python -m benchmarks.speed RUN DATA`. See docs/speed.md."""

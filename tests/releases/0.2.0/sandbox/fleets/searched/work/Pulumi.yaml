name: gpu-tui
runtime: python

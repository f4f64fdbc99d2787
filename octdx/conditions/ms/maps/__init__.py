"""MS from maps of each retinal layer's thickness, by neural networks. Only `networks` and `backbone` load PyTorch."""

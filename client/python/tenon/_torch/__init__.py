"""Models from PyTorch. Only these modules import it, and only such a model imports them."""

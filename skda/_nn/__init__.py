"""The training loop and layers of the neural methods. All but `settings` import torch.

Fitted networks are stored on the CPU, and moved to a GPU during a call. All randomness comes
from generators that are passed in.
"""

import os

import torch

# Triton reads this when it is imported, which torchvision already brings about.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

"""Makes cat.png and resnet18_logits.npy. Needs timm and scikit-image.

The photograph is "Chelsea the cat" from scikit-image's data, CC0 by its photographer Stefan van der Walt.
"""

from pathlib import Path

import numpy as np
import skimage.data
import timm
import torch
from PIL import Image

here = Path(__file__).parent
Image.fromarray(skimage.data.chelsea()[:, 75:375]).resize((224, 224)).save(here / "cat.png", optimize=True)

model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
pixels = torch.tensor(np.asarray(Image.open(here / "cat.png"))) / 255
x = (pixels - torch.tensor(model.pretrained_cfg["mean"])) / torch.tensor(model.pretrained_cfg["std"])
with torch.no_grad():
    np.save(here / "resnet18_logits.npy", model(x.permute(2, 0, 1)[None]).numpy())

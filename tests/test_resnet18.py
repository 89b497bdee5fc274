"""The suite's ResNet-18, with published weights and a photograph, against PyTorch's logits."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import tpx
from tpx import bench

DATA = Path(__file__).parent / "data"
IMAGENET_CATS = range(281, 286)


def published_weights():
    """TPX_TEST_RESNET18 names a copy of the file, for machines with no network."""
    if path := os.environ.get("TPX_TEST_RESNET18"):
        return load_file(path)
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


@pytest.mark.slow
@pytest.mark.parametrize("fuse", [True, False])
def test_gives_pytorchs_logits(vulkan, fuse):
    pixels = np.asarray(Image.open(DATA / "cat.png")) / 255
    x = ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]
    program = tpx.load(bench.suite()["resnet18"], device=vulkan, fuse=fuse)
    logits = program(x=x, net=published_weights())["logits"]
    np.testing.assert_allclose(logits, np.load(DATA / "resnet18_logits.npy"), rtol=0, atol=1e-4)
    assert logits.argmax() in IMAGENET_CATS

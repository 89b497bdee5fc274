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
CLASSIFY = Path(__file__).parents[1] / "programs/classify.tp"
IMAGENET_CATS = range(281, 286)


def normalised(pixels):
    return ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]


def published_weights():
    """TPX_TEST_RESNET18 names a copy of the file, for machines with no network."""
    if path := os.environ.get("TPX_TEST_RESNET18"):
        return load_file(path)
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


@pytest.mark.slow
@pytest.mark.parametrize("fuse", [True, False])
def test_gives_pytorchs_logits(vulkan, fuse):
    x = normalised(np.asarray(Image.open(DATA / "cat.png")))
    program = tpx.load(bench.suite()["resnet18"], device=vulkan, fuse=fuse)
    logits = program(x=x, net=published_weights())["logits"]
    np.testing.assert_allclose(logits, np.load(DATA / "resnet18_logits.npy"), rtol=0, atol=1e-4)
    assert logits.argmax() in IMAGENET_CATS


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "size"), [("RGB", (256, 256)), ("RGBA", (900, 700)), ("L", (300, 400))])
def test_the_example_sees_a_cat(vulkan, mode, size):
    photo = np.asarray(Image.open(DATA / "cat.png").convert(mode).resize(size))
    assert (
        tpx.load(CLASSIFY, device=vulkan)(photo=photo, net=published_weights())["classes"][0] in IMAGENET_CATS
    )


def test_the_example_is_the_suites_network():
    """With a margin that it crops away, the photograph reaches the network as it is."""
    text = bench.suite()["resnet18"].read_text() + "output(net)"
    pixels = np.asarray(Image.open(DATA / "cat.png"))
    weights = tpx.loads(text, device="cpu")(x=normalised(pixels))
    logits = weights.pop("logits")[0]
    photo = np.pad(pixels, ((16, 16), (16, 16), (0, 0)))
    classes = tpx.load(CLASSIFY, device="cpu")(weights, photo=photo, best=20)["classes"]
    np.testing.assert_array_equal(classes, np.argsort(-logits)[:20])

"""Published models on Vulkan against ONNX Runtime. The image models need torch and transformers to export."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tpx

pytestmark = pytest.mark.slow


def assert_matches_onnx_runtime(path, inputs, device):
    expected = pytest.importorskip("onnxruntime").InferenceSession(path).run(None, inputs)
    for got, wanted in zip(tpx.load(path, device)(inputs).values(), expected, strict=True):
        error = np.abs(got - wanted).max() / np.abs(wanted).max()
        print(f"relative error {error:.1e}")
        assert error < 1e-4


def test_minilm(vulkan):
    from huggingface_hub import hf_hub_download

    ids = np.random.default_rng(0).integers(1000, 30000, (2, 37))
    mask = (np.arange(37) < [[37], [20]]).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    assert_matches_onnx_runtime(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), inputs, vulkan)


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_image_model(name, vulkan, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    pixels = np.asarray(Image.open(Path(__file__).parents[1] / "data/cat.png"), np.float32)
    x = np.ascontiguousarray((pixels / 127.5 - 1).transpose(2, 0, 1)[None])
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    torch.onnx.export(model, (torch.from_numpy(x),), tmp_path / "m.onnx", input_names=["x"], dynamo=False)
    assert_matches_onnx_runtime(tmp_path / "m.onnx", {"x": x}, vulkan)

import pytest
import torch
import transformers
from helpers import TINY_SEGFORMER

from tta_ros.classes import Classes
from tta_ros.errors import ModelError
from tta_ros.models.loading import load_network
from tta_ros.models.making import change_classes, new_model
from tta_ros.models.nvlabs import from_nvlabs
from tta_ros.models.segformer import SegFormer


def nvlabs_checkpoint(widths=(8, 16, 20, 32), head=16):
    """The keys of NVlabs/SegFormer's MixVisionTransformer and SegFormerHead, with one block a stage."""
    shapes = {"decode_head.conv_seg": (19, 128, 1, 1), "decode_head.linear_pred": (19, head, 1, 1)}
    shapes["decode_head.linear_fuse.bn"] = (head,)
    for n, before, width, patch, ratio in zip(
        (1, 2, 3, 4), (3, *widths), widths, (7, 3, 3, 3), (8, 4, 2, 1), strict=False
    ):
        block = {"norm1": (width,), "norm2": (width,), "attn.q": (width, width), "attn.kv": (2 * width, width)}
        block |= {"attn.proj": (width, width), "mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
        block |= {"mlp.dwconv.dwconv": (4 * width, 1, 3, 3)}
        block |= {"attn.sr": (width, width, ratio, ratio), "attn.norm": (width,)} if ratio > 1 else {}
        shapes |= {f"backbone.block{n}.0.{name}": shape for name, shape in block.items()}
        shapes |= {f"backbone.patch_embed{n}.proj": (width, before, patch, patch), f"backbone.norm{n}": (width,)}
        shapes |= {f"backbone.patch_embed{n}.norm": (width,), f"decode_head.linear_c{n}.proj": (head, width)}
    torch.manual_seed(0)
    weights = {f"{name}.weight": torch.randn(shape) for name, shape in shapes.items()}
    weights |= {f"{name}.bias": torch.randn(shape[0]) for name, shape in shapes.items()}
    weights |= {f"decode_head.linear_fuse.bn.running_{name}": torch.rand(head) for name in ("mean", "var")}
    return weights | {"decode_head.linear_fuse.conv.weight": torch.randn(head, 4 * head, 1, 1)}


def test_nvlabs_segformer_loads_with_each_tensor_in_its_place(tmp_path):
    weights = nvlabs_checkpoint()
    torch.save({"meta": {"CLASSES": ("road",)}, "state_dict": weights}, tmp_path / "segformer.b0.city.pth")
    assert load_network(tmp_path / "segformer.b0.city.pth")[0].classes.names[13] == "car"
    renamed, ours, theirs = from_nvlabs(weights), "segformer.encoder.block.1.0", "backbone.block2.0"
    assert renamed[f"{ours}.attention.self.key.weight"].equal(weights[f"{theirs}.attn.kv.weight"][:16])
    for new, old in (
        ("attention.self.query", "attn.q"),
        ("layer_norm_2", "norm2"),
        ("attention.self.layer_norm", "attn.norm"),
    ):
        assert renamed[f"{ours}.{new}.weight"] is weights[f"{theirs}.{old}.weight"]


@pytest.mark.parametrize(
    ("key", "way"),
    [("x", "unknown checkpoint layout.*build"), ("decode_head.conv_seg.weight", "unknown checkpoint layout.*build"),
     ("segmentation_head.0.weight", "Say which, in its card"), ("classifier.aspp.x", "ResNet or MobileNetV2.*build")],
)  # fmt: skip
def test_other_layouts_are_refused_with_the_way_to_go(tmp_path, key, way):
    torch.save({"model_state": {key: torch.ones(2, 2)}}, tmp_path / "best.pth")
    with pytest.raises(ModelError, match=way):
        load_network(tmp_path / "best.pth")


def test_a_new_segformer_takes_an_imagenet_encoder(tmp_path):
    classifier = transformers.SegformerForImageClassification(transformers.SegformerConfig())
    classifier.save_pretrained(tmp_path)
    body, _ = new_model("segformer-b0", Classes.unnamed(3), str(tmp_path))
    assert all(map(torch.equal, body.model.segformer.parameters(), classifier.segformer.parameters()))
    with pytest.raises(ModelError, match="misshapen"):
        new_model("segformer-b1", Classes.unnamed(3), str(tmp_path))


def test_kept_classes_keep_their_logits_and_an_added_one_starts_silent():
    body, old, image = SegFormer(TINY_SEGFORMER).eval(), Classes.unnamed(19), torch.randn(1, 3, 64, 64)
    before = body(image)
    classes = change_classes(body, old, ["road", "cone", "car"])
    assert torch.allclose(body(image)[:, [0, 2]], before[:, [0, 13]], atol=1e-6)
    assert (body(image).argmax(1) != 1).all()
    assert classes.colours[2] == old.colours[13]

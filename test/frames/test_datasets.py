import numpy as np
import pytest
from PIL import Image

from tta_ros.errors import DataError
from tta_ros.frames.datasets import open_dataset, read_sample
from tta_ros.frames.folders import write_png

RGB = np.zeros((1, 4, 3), np.uint8)
TRAIN_IDS, LABEL_IDS = np.array([[0, 13, 18, 255]], np.uint8), np.array([[7, 26, 33, 1]], np.uint8)


def read_all(root, split=None):
    dataset = open_dataset(root, split)
    return {name: [read_sample(sample, 19)[1].tolist() for sample in samples] for name, samples in dataset.items()}


@pytest.mark.parametrize(
    ("image", "label", "condition"),
    [
        ("rgb_anon/fog/train/GOPR1/GOPR1_frame_1_rgb_anon", "gt/fog/train/GOPR1/GOPR1_frame_1_gt_labelTrainIds", "fog"),
        ("rgb_anon/rain/val/GP01/GP01_frame_1_rgb_anon", "gt/rain/val/GP01/GP01_frame_1_gt_labelIds", "rain"),
        ("leftImg8bit/val/ulm/ulm_1_1_leftImg8bit", "gtFine/val/ulm/ulm_1_1_gtFine_labelIds", "set"),
        ("images/10k/val/ab-cd", "labels/sem_seg/masks/val/ab-cd", "set"),
        ("seg/images/val/ab-cd", "seg/labels/val/ab-cd_train_id", "seg"),
        ("night/images/1", "night/labels/1", "night"),
        ("train/images/1", "train/labels/1", "train"),
        ("images/1", "labels/1", "set"),
    ],
)
def test_layouts_as_downloaded(tmp_path, image, label, condition):
    write_png(tmp_path / f"set/{image}.png", RGB)
    write_png(tmp_path / f"set/{label}.png", LABEL_IDS if label.endswith("_labelIds") else TRAIN_IDS)
    assert read_all(tmp_path / "set") == {condition: [TRAIN_IDS.tolist()]}


def test_acdc_gives_one_split_and_no_reference_frames(tmp_path):
    for condition in ("snow", "fog"):
        for split, suffix in (("train", "rgb_anon"), ("val", "rgb_anon"), ("train_ref", "rgb_ref_anon")):
            write_png(tmp_path / f"rgb_anon/{condition}/{split}/G/{split}_{suffix}.png", RGB)

    def names(root, split=None):
        return {name: [sample.image.stem for sample in samples] for name, samples in open_dataset(root, split).items()}

    assert list(names(tmp_path).items()) == [("fog", ["train_rgb_anon"]), ("snow", ["train_rgb_anon"])]
    assert names(tmp_path / "rgb_anon/fog", "train_ref") == {"fog": ["train_ref_rgb_ref_anon"]}
    with pytest.raises(DataError, match="did you mean 'val'"):
        open_dataset(tmp_path, "vall")


def test_palette_grey_as_rgb_and_16_bit_labels_give_their_ids(tmp_path):
    palette = Image.fromarray(TRAIN_IDS)
    palette.putpalette(np.random.default_rng(0).integers(0, 255, 768, np.uint8).tobytes())
    (tmp_path / "labels").mkdir()
    wide = Image.fromarray(TRAIN_IDS.astype(np.uint16))
    for index, label in enumerate([palette, Image.fromarray(TRAIN_IDS).convert("RGB"), wide]):
        write_png(tmp_path / f"images/{index}.png", RGB)
        label.save(tmp_path / f"labels/{index}.png")
    assert read_all(tmp_path) == {tmp_path.name: [TRAIN_IDS.tolist()] * 3}


@pytest.mark.parametrize(
    ("label", "cause"),
    [(LABEL_IDS, "holds id 26"), (TRAIN_IDS[:, :2], "is 2x1, its image 4x1"), (RGB + np.uint8([1, 2, 3]), "colours")],
)
def test_bad_labels_are_named(tmp_path, label, cause):
    write_png(tmp_path / "images/1.png", RGB)
    write_png(tmp_path / "labels/1.png", label)
    with pytest.raises(DataError, match=f"1.png.*{cause}"):
        read_all(tmp_path)

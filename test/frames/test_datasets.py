import numpy as np
import pytest
from PIL import Image

from tta_ros.classes import Classes
from tta_ros.errors import DataError, TtaError
from tta_ros.frames.datasets import camera_images, open_dataset, open_samples, read_sample, sound_pairs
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
        ("rgb_anon/val/night/G/G_frame_1_rgb_anon", "gt/val/night/G/G_frame_1_gt_labelTrainIds", "night"),
        ("rgb_anon/fog/val_ref/G/G_frame_1_rgb_ref_anon", "gt/fog/val_ref/G/G_frame_1_gt_ref_labelIds", "fog"),
        ("rgb_anon_trainvaltest/rgb_anon/fog/val/G/G_rgb_anon", "gt_trainval/gt/fog/val/G/G_gt_labelIds", "fog"),
        ("leftImg8bit/train_extra/a/a_1_leftImg8bit", "gtCoarse/train_extra/a/a_1_gtCoarse_labelIds", "set"),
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
    with pytest.raises(TtaError, match=f"1.png.*{cause}"):
        read_all(tmp_path)


def touch(root, *names):
    for name in names:
        write_png(root / f"{name}.png", RGB)


@pytest.mark.parametrize("root", ["images", "images/drive", "images/a/drive", "drive/images"])
def test_a_folder_named_test_hides_nothing(tmp_path, root):
    touch(tmp_path / root, "1", "more/2", "test/3")
    assert len(camera_images(tmp_path / root)) == 3


@pytest.mark.parametrize("root", ["images", "images/drives"])
def test_conditions_under_any_folder_named_images_stay_apart(tmp_path, root):
    touch(tmp_path / root, "fog/1", "night/1", "test/1")
    assert list(open_dataset(tmp_path / root)) == ["fog", "night", "test"]


def test_a_split_is_chosen_only_within_its_own_set(tmp_path):
    touch(tmp_path, "bdd/images/10k/train/a", "bdd/images/10k/val/b", "bdd/images/100k/train/c", "fog/images/d")
    assert [image.stem for image in camera_images(tmp_path)] == ["a", "d"]
    assert [image.stem for image in camera_images(tmp_path / "bdd/images/100k")] == ["c"]


def save_indexed(root, name, indices, palette):
    touch(root, f"images/{name}")
    (root / "labels").mkdir(exist_ok=True)
    label = Image.fromarray(np.uint8(indices))
    label.putpalette(np.uint8(palette).tobytes())
    label.save(root / f"labels/{name}.png")


COLOURS = Classes.unnamed(19).paint(np.arange(256, dtype=np.uint8)[None])[0]
GREYS = np.arange(256)[:, None].repeat(3, 1)


@pytest.mark.parametrize(
    ("indices", "palette"),
    [([[3, 0, 2, 1]], GREYS[[13, 255, 18, 0]]), ([[0, 1, 2, 3]], GREYS[[0, 13, 18, 255]]),
     ([[3, 0, 2, 1]], COLOURS[[13, 255, 18, 0]]), (TRAIN_IDS, COLOURS), (TRAIN_IDS, GREYS),
     (TRAIN_IDS, (13 * GREYS).clip(0, 255)), (255 - TRAIN_IDS, GREYS[::-1])],
    ids=["optimised", "sorted", "colours", "ids in colour", "ids in grey", "ids made visible", "reversed"],
)  # fmt: skip
def test_indexed_labels(tmp_path, indices, palette):
    save_indexed(tmp_path, "1", indices, palette)
    assert read_all(tmp_path) == {tmp_path.name: [TRAIN_IDS.tolist()]}


def sound(root, skipped):
    return [sample.image.stem for sample, _ in sound_pairs(open_samples([root]), lambda s: read_sample(s, 19), skipped)]


def test_unknown_colours_that_each_file_numbers_anew_are_refused(tmp_path):
    save_indexed(tmp_path, "1", [[0, 0, 1, 1]], [(200, 0, 9), (0, 200, 9)])
    save_indexed(tmp_path, "2", [[0, 0, 1, 1]], [(0, 200, 9), (200, 0, 9)])
    with pytest.raises(DataError, match="holds colours"):
        sound(tmp_path, [])


def test_a_few_bad_pairs_are_skipped_and_named_but_not_half(tmp_path):
    for index in range(5):
        touch(tmp_path, f"images/{index}")
        write_png(tmp_path / f"labels/{index}.png", TRAIN_IDS.T if index == 1 else TRAIN_IDS)
    (tmp_path / "labels/3.png").write_text("lost")
    assert sound(tmp_path, skipped := []) == ["0", "2", "4"]
    assert "1.png is 1x4, its image 4x1" in skipped[0]
    assert "3.png: corrupt" in skipped[1]
    (tmp_path / "images/4.png").unlink()
    with pytest.raises(DataError, match="2 of 4 pairs"):
        sound(tmp_path, [])

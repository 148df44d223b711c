import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tta_ros.methods import pseudo_labels
from tta_ros.methods.losses import gradient
from tta_ros.models.norms import moments, products
from tta_ros.models.statistics import restandardise, transport


def pixels(*rows):
    return torch.tensor(rows).T[None, :, None]


def test_calibration_lifts_a_rare_class_but_only_so_far():
    def lifted(source, target):
        return (
            pseudo_labels.calibrate(pixels([0.6, 0.4]), torch.tensor(source), torch.tensor(target)).flatten().tolist()
        )

    assert lifted([0.5, 0.5], [0.6, 0.4]) == pytest.approx([0.5, 0.5], abs=1e-4)
    assert lifted([0.5, 0.5], [1.0, 0.0]) == pytest.approx([0.3 / 1.1, 0.8 / 1.1], abs=1e-4)


def test_ensembling_averages_and_sharpens():
    assert pseudo_labels.ensemble(pixels([0.9, 0.1]), pixels([0.6, 0.4])).flatten().tolist() == pytest.approx(
        [0.9, 0.1]
    )


def test_each_class_keeps_its_own_best_pixels():
    p = pixels([0.99, 0.01], [0.9, 0.1], [0.4, 0.6], [0.45, 0.55])
    kept = pseudo_labels.most_confident(p, pseudo_labels.confidence_histogram(p), 0.5)
    assert kept.flatten().tolist() == [True, False, True, False]


@given(st.integers(0, 1000), st.floats(0.3, 5))
def test_statistics_are_taken_back_to_the_sources(seed, gain):
    random = torch.Generator().manual_seed(seed)
    source = torch.randn(500, 6, generator=random)
    target = gain * source @ (torch.eye(6) + 0.1 * torch.randn(6, 6, generator=random)) + 2
    affine = transport(products(source), products(target))
    assert torch.allclose(products(target @ affine[:-1] + affine[-1]), products(source), atol=0.1)
    plain = torch.tensor([[1.0] * 6, [0.0] * 6])
    scale, shift = restandardise(plain, moments(source), moments(target), torch.tensor(1.0))
    assert torch.allclose(moments(target * scale + shift), moments(source), atol=0.01)
    assert restandardise(plain, moments(source), moments(target), torch.tensor(0.0)).equal(plain)


def test_transport_survives_flat_channels():
    source = torch.randn(200, 6, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 1, 1, 1, 1, 0])
    assert transport(products(source), products(torch.ones(200, 6))).isfinite().all()


def test_small_gradients_survive_float16_and_an_overflow_gives_no_step():
    x = torch.ones(4, requires_grad=True)
    assert gradient(x.half().float().sum() * 1e-8, x).tolist() == pytest.approx([1e-8] * 4, rel=0.01)
    assert gradient(x.half().float().sum() * 1e4, x).tolist() == [0] * 4

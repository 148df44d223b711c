"""Each update rule against a worked example: plain PyTorch, one row a pixel, indexing and torch.optim."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from helpers import frames, tiny_model, tiny_segmenter

from tta_ros.domains.style import measure_style
from tta_ros.methods import cotta, eata, fisher, sar

MARGIN = 0.4 * math.log(5)
FRAMES = frames("clear", 3, size=(96, 64))


class Example:
    def __init__(self, method, **settings):
        self.segmenter = tiny_segmenter(method, learning_rate=0.01, **settings)
        self.method, self.model = self.segmenter.adapter.method, tiny_model().train()
        norms = self.model[1], self.model[4]
        self.parameters = [norm.weight for norm in norms] + [norm.bias for norm in norms]
        self.source = self.flat().detach()

    def flat(self):
        return torch.cat(self.parameters)

    def images(self):
        for rgb in FRAMES:
            self.segmenter(rgb)
            self.model.zero_grad()
            yield self.method.network.preprocess(torch.tensor(rgb), (96, 64))

    def pixels(self, image):
        p = self.model(image).permute(0, 2, 3, 1).flatten(0, 2).softmax(1)
        return p, torch.special.entr(p.clamp_min(1e-30)).sum(1)

    def penalty(self):
        weights = self.method.profile.fisher.flatten()
        return fisher.STRENGTH * (weights / weights.mean() * (self.flat() - self.source) ** 2).sum()

    def check(self):
        ours, expected = self.method.state["norm_set"].flatten() - self.source, self.flat() - self.source
        assert expected.norm() > 1e-3
        assert (ours - expected).norm() < 2e-3 * expected.norm()


def test_norm_uses_the_frames_own_statistics():
    adapter = tiny_segmenter("norm").adapter
    image = adapter.predictor.upload(FRAMES[0])
    assert torch.allclose(adapter.predictor(image, adapter.unadapted), tiny_model().train()(image), atol=1e-4)


def test_tent():
    example = Example("tent")
    optimiser = torch.optim.Adam(example.parameters, 0.01)
    for image in example.images():
        example.pixels(image)[1].mean().backward()
        optimiser.step()
    example.check()


def test_eata(tiny_profile):
    example, typical = Example("eata", profile=tiny_profile), None
    optimiser = torch.optim.SGD(example.parameters, 0.01, momentum=0.9)
    for image in example.images():
        p, entropy = example.pixels(image)
        kept = entropy < MARGIN
        if typical is not None:
            novel = F.cosine_similarity(p, typical[None]) < eata.REDUNDANCY
            assert 0 < (kept & novel).sum() < kept.sum()
            kept &= novel
        mean = p[kept].mean(0).detach()
        typical = mean if typical is None else 0.9 * typical + 0.1 * mean
        (((MARGIN - entropy[kept].detach()).exp() * entropy[kept]).mean() + example.penalty()).backward()
        optimiser.step()
    example.check()


def test_sar():
    example = Example("sar")
    optimiser = torch.optim.SGD(example.parameters, 0.01, momentum=0.9)
    for image in example.images():
        entropy = example.pixels(image)[1]
        reliable = entropy < MARGIN
        slopes = torch.autograd.grad(entropy[reliable].mean(), example.parameters)
        hops = [0.05 * slope / torch.cat(slopes).norm() for slope in slopes]
        torch._foreach_add_([p.data for p in example.parameters], hops)
        entropy = example.pixels(image)[1][reliable]
        entropy[entropy < MARGIN].mean().backward()
        torch._foreach_sub_([p.data for p in example.parameters], hops)
        optimiser.step()
    example.check()


def test_sar_recovers_whole_when_entropy_collapses():
    segmenter = tiny_segmenter("sar")
    segmenter(FRAMES[0])
    bank = segmenter.adapter.method.bank
    assert not bank.working.equal(bank.initial)
    bank.state["healthy"].mul_(2 / sar.COLLAPSE)
    segmenter(FRAMES[1])
    assert bank.working.equal(bank.initial)


def test_sar_leaves_the_top_stage_alone():
    from tta_ros import Segmenter

    method = Segmenter(method="sar").adapter.method
    frozen = {norm.name.split(".")[2] for norm in method.network.norms if not method.learnable[norm.span].any()}
    assert frozen == {"layer4"}


@pytest.mark.parametrize(("penalty", "similarity"), [(True, True), (False, True), (True, False)])
def test_compound(tiny_profile, penalty, similarity):
    example = Example(
        "compound", profile=tiny_profile, fixed_domains=1, fisher_penalty=penalty, similarity_weight=similarity
    )
    example.method.profile.style[0] += 0.5  # so that the similarity is well below 1
    optimiser = torch.optim.Adam(example.parameters)
    for image in example.images():
        frame, source = measure_style(example.method.network, image), example.method.profile.style
        a, b = (torch.cat([style[0], style[1].sqrt()]) for style in (frame, source))
        optimiser.param_groups[0]["lr"] = 0.01 * float(a @ b / a.norm() / b.norm() if similarity else 1)
        entropy = example.pixels(image)[1]
        (entropy[entropy < MARGIN].mean() + penalty * example.penalty()).backward()
        optimiser.step()
    example.check()


@pytest.mark.parametrize("method", ["eata", "sar", "compound"])
def test_no_reliable_pixel_means_no_step(method):
    segmenter = tiny_segmenter(method)
    segmenter(FRAMES[0])
    before = segmenter.adapter.method.state["norm_set"].clone()
    segmenter.network.body[6].weight.mul_(1e-3)
    segmenter(FRAMES[1])
    assert segmenter.steps == 2
    assert segmenter.adapter.method.state["norm_set"].equal(before)


def test_cotta(monkeypatch):
    monkeypatch.setattr(cotta, "RESTORE", 0)
    monkeypatch.setattr(cotta, "TEACHER_RATE", 0.5)  # so that three frames tell teacher from source
    example = Example("cotta")
    student = example.model.eval()
    source, teacher = copy.deepcopy(student), copy.deepcopy(student)
    optimiser = torch.optim.Adam(student.parameters(), 0.01)

    def view(image, scale, flips):
        size = [max(32, round(side * scale / 32) * 32) for side in image.shape[2:]]
        p = teacher(F.interpolate(image, size, mode="bilinear").flip(flips)).softmax(1).flip(flips)
        return F.interpolate(p, (16, 24), mode="bilinear")

    def target(image):
        views = [view(image, scale / 4, flips) for scale in range(2, 9) for flips in ([], [3])]
        confident = source(image).softmax(1).max(1, keepdim=True).values > 0.69
        assert 0 < confident.float().mean() < 1
        return torch.where(confident, teacher(image).softmax(1), torch.stack(views).mean(0)).detach()

    for image in example.images():
        F.cross_entropy(student(image), target(image).argmax(1)).backward()
        optimiser.step()
        for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
            slow.data.lerp_(fast.data, 0.5)
    assert torch.allclose(example.method.run(image, example.method.state["student"]), student(image), atol=1e-2)
    assert torch.allclose(example.method.predict(image).exp(), target(image), atol=1e-3)
    assert not torch.allclose(student(image), source(image), atol=0.1)


def test_cotta_restores_one_weight_in_a_hundred_and_others_each_step():
    method = tiny_segmenter("cotta").adapter.method
    draws = []
    for step in range(1, 401):
        method.state["steps"].fill_(step)
        draws.append(method.restore_mask())
    assert torch.stack(draws).float().mean() == pytest.approx(0.01, rel=0.1)
    assert torch.stack(draws).any(0).float().mean() > 0.95
    method.state["steps"].fill_(7)
    method.state["student"].add_(1)
    method.learn(image := torch.randn(1, 3, 64, 64), method.predict(image))
    assert (method.state["student"] == method.bank.unpack(method.bank.initial)["student"]).equal(draws[7])


@pytest.mark.parametrize("parts", ["calibrate", "ensemble", "balance"])
def test_each_of_hcrpls_parts_changes_what_cotta_learns(tiny_profile, parts):
    students = []
    for chosen in ("", parts):
        segmenter = tiny_segmenter("cotta", profile=tiny_profile, pseudo_labels=chosen, learning_rate=1e-3)
        for rgb in frames("clear", 3):
            segmenter(rgb)
        students.append(segmenter.adapter.method.state["student"])
    assert not students[0].equal(students[1])

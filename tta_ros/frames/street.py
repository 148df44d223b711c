"""A procedurally drawn street with exact labels and depth."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tta_ros.classes import CITYSCAPES

WIDTH, HEIGHT = 480, 272
_FOCAL, _HORIZON, _EYE = 380.0, 135.0, 1.5
_KERB, _FACADE, _BLOCK, _FAR = 4.2, 7.5, 11.0, 130.0  # metres
_IDS = {name: index for index, name in enumerate(CITYSCAPES)}
_WALLS = np.array([(150, 105, 85), (190, 175, 150), (130, 125, 120), (170, 140, 110), (205, 200, 190)])
_PAINTS = np.array([(170, 30, 30), (30, 50, 110), (200, 200, 205), (35, 35, 40), (120, 125, 130)])


class View(NamedTuple):
    rgb: np.ndarray
    label: np.ndarray
    depth: np.ndarray

    def fill(self, name: str, colour: Iterable[float], corners: Sequence[tuple[float, float, float]]) -> None:
        """Paint a polygon given in metres: right, up, ahead. A frame has thousands, too small to be worth NumPy."""
        near = [(float(x), float(y), max(float(z), 0.5)) for x, y, z in corners]
        points = [(round(WIDTH / 2 + _FOCAL * x / z), round(_HORIZON + _FOCAL * (_EYE - y) / z)) for x, y, z in near]
        outline = [np.array(points, np.int32)]
        cv2.fillPoly(self.rgb, outline, tuple(map(float, colour)))
        cv2.fillPoly(self.label, outline, (_IDS[name],))
        cv2.fillPoly(self.depth, outline, (sum(z for _, _, z in near) / len(near),))

    def board(self, name: str, colour: Iterable[float], x: float, z: float, *outline: tuple[float, float]) -> None:
        """An upright shape that faces the camera, mirrored about x. The outline is (half width, height) pairs."""
        right = [(x + half, y, z) for half, y in outline]
        self.fill(name, colour, right + [(x - half, y, z) for half, y in reversed(outline)])


def draw_street(position: float) -> View:
    """The view from `position` metres down an endless street."""
    rows = np.arange(HEIGHT)[:, None, None] / _HORIZON
    sky = np.clip((150, 185, 235) + rows * (75, 48, 10), 0, 255).repeat(WIDTH, 1).astype(np.uint8)
    view = View(sky, np.full((HEIGHT, WIDTH), _IDS["sky"], np.uint8), np.full((HEIGHT, WIDTH), _FAR, np.float32))
    _ground(view, position)
    blocks = range(int((position + _FAR) / _BLOCK), int(position / _BLOCK) - 1, -1)
    for draw in (_building, _furniture):
        for block in blocks:
            for side in (-1, 1):
                draw(view, np.random.default_rng([block, side + 1]), side, block * _BLOCK - position)
    return view._replace(rgb=_texture(view, np.random.default_rng(round(position * 100))))


def _ground(view: View, position: float) -> None:
    def strip(name: str, grey: int, left: float, right: float, near: float = 1, far: float = 900) -> None:
        view.fill(name, (grey, grey, grey + 3), [(left, 0, near), (right, 0, near), (right, 0, far), (left, 0, far)])

    strip("sidewalk", 150, -60, 60)
    for z in np.arange(-position % 1.2 + 1, 30, 1.2):
        strip("sidewalk", 120, -_FACADE, _FACADE, z, z + 0.04)
    strip("sidewalk", 185, -_KERB - 0.25, _KERB + 0.25)
    strip("sidewalk", 60, -_KERB - 0.08, _KERB + 0.08)
    strip("road", 92, -_KERB, _KERB)
    for z in np.arange(-position % 7, 80, 7):
        strip("road", 215, -1.1, -0.97, z, z + 3)
    below = np.arange(int(_HORIZON) + 1, HEIGHT)
    view.depth[below] = np.minimum(_FOCAL * _EYE / (below - _HORIZON), _FAR)[:, None]


def _building(view: View, rng: np.random.Generator, side: int, z: float) -> None:
    x, height, wall = side * _FACADE, rng.uniform(6, 13), rng.choice(_WALLS) * (0.85 + 0.12 * side)

    def panel(colour: Iterable[float], near: float, far: float, low: float, high: float) -> None:
        view.fill("building", colour, [(x, low, near), (x, high, near), (x, high, far), (x, low, far)])

    view.board("building", 0.8 * wall, x + 5 * side, z, (5, 0), (5, height))
    panel(wall, z, z + _BLOCK, 0, height)
    for floor in np.arange(0.9, height - 2, 2.8):
        panel(0.75 * wall, z, z + _BLOCK, floor + 2.1, floor + 2.25)
        for near in np.arange(z + 0.8, z + _BLOCK - 1.5, 2.1):
            panel((215, 215, 210), near - 0.1, near + 1.2, floor - 0.1, floor + 1.7)
            panel(rng.uniform(0.6, 1.6) * np.array((45, 52, 62)), near, near + 1.1, floor, floor + 1.6)


def _furniture(view: View, rng: np.random.Generator, side: int, z: float) -> None:
    x = side * (_KERB + 0.8)
    if rng.random() < 0.4 and z + 9 > 2:
        view.board("vegetation", (60, 48, 38), x, z + 9, (0.2, 0), (0.13, 3.5))
        for dx, dy in rng.normal(0, 0.75, (260, 2)).clip(-1.7, 1.7):
            leaf = np.array((58, 84, 40)) * rng.uniform(0.45, 1.5)
            view.board("vegetation", leaf, x + dx, z + 9, (0.02, 4.3 + dy), (0.26, 4.55 + dy), (0.02, 4.8 + dy))
    elif z + 9 > 2:
        view.board("pole", (55, 57, 60), x, z + 9, (0.08, 0), (0.06, 6))
    if rng.random() < 0.45 and z + 3 > 1.5:
        _car(view, rng.choice(_PAINTS), side * (_KERB - 1.1), z + 3)


def _car(view: View, paint: np.ndarray, x: float, z: float) -> None:
    body = (0.8, 0.25), (0.88, 0.55), (0.84, 0.95), (0.62, 1.42), (0.3, 1.48)
    for ahead in np.arange(3.6, 0, -0.15):
        cabin = 0.3 < ahead < 2.4
        view.board("car", (18, 18, 20), x, z + ahead, (0.84, 0), (0.84, 0.3))
        view.board("car", 0.75 * paint, x, z + ahead, *body[: 5 if ahead < 2.6 else 3])
        if cabin:
            view.board("car", (35, 42, 50), x, z + ahead, (0.83, 1.0), (0.67, 1.35))
    view.board("car", (15, 15, 17), x, z, (0.84, 0), (0.84, 0.3))
    view.board("car", paint, x, z, *body)
    view.board("car", (40, 48, 58), x, z, (0.7, 1.0), (0.55, 1.36))
    view.board("car", 0.5 * paint, x, z, (0.84, 0.3), (0.87, 0.48))
    view.board("car", (225, 215, 150), x, z, (0.25, 0.56), (0.25, 0.68))
    for lamp in (-0.66, 0.66):
        view.board("car", (190, 25, 20), x + lamp, z, (0.16, 0.72), (0.14, 0.9))


def _texture(view: View, rng: np.random.Generator) -> np.ndarray:
    """Mottle every surface but the sky: networks trained on photographs need texture."""
    grains = (rng.normal(0, 0.035, (HEIGHT // size, WIDTH // (2 * size))) for size in (1, 4, 16))
    mottle = sum(cv2.resize(grain, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC) for grain in grains)
    shaded = view.rgb * (1 + mottle * (view.label != _IDS["sky"]))[..., None]
    return cv2.GaussianBlur(shaded.clip(0, 255).astype(np.uint8), (0, 0), 0.6)

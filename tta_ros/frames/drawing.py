"""Pictures for people to look at."""

import unicodedata

import cv2
import numpy as np

from tta_ros.classes import Classes


def overlay(rgb: np.ndarray, mask: np.ndarray, classes: Classes, text: str) -> np.ndarray:
    return caption(cv2.addWeighted(rgb, 0.5, classes.paint(mask), 0.5, 0), text)


def caption(rgb: np.ndarray, text: str) -> np.ndarray:
    """Write into the top left corner, in place. OpenCV's font has no accents."""
    text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    scale = max(rgb.shape[0] / 500, 0.35)
    font, thickness, margin = cv2.FONT_HERSHEY_SIMPLEX, max(1, round(1.5 * scale)), round(10 * scale)
    (width, height), _ = cv2.getTextSize(text, font, scale, thickness)
    rgb[: height + 2 * margin, : width + 2 * margin] //= 4
    cv2.putText(rgb, text, (margin, height + margin), font, scale, (255, 255, 255), thickness, cv2.LINE_AA)
    return rgb

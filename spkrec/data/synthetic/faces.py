"""A textured face that sways and blinks, and whose mouth and jaw follow the phones."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from spkrec.data.synthetic.phones import OPENING, STEP_SECONDS, WIDTH

FRAME_RATE = 25
ROWS, COLUMNS = 120, 160
MARGIN = 6  # pixels around the picture, for the head to sway into
Y, X = (axis.astype(np.float32) for axis in np.ogrid[-MARGIN : ROWS + MARGIN, -MARGIN : COLUMNS + MARGIN])
MOUTH_Y, MIDDLE_X = 84, 80
MOUTH = np.s_[MARGIN + 68 : MARGIN + 116, MARGIN + 52 : MARGIN + 108]  # the part that moves with speech


def _ellipse(
    y: np.ndarray, x: np.ndarray, height: np.ndarray | float, width: np.ndarray | float
) -> np.ndarray:
    """How much of each pixel an ellipse about (0, 0) covers. Its edge is soft, so that it moves smoothly."""
    radius = np.sqrt((y / height) ** 2 + (x / width) ** 2)
    return np.clip((1 - radius) * np.minimum(height, width) + 0.5, 0, 1)


def _paint(picture: np.ndarray, cover: np.ndarray, grey: np.ndarray | float) -> None:
    picture += cover * (grey - picture)


def _texture(rng: np.random.Generator, grain: int) -> np.ndarray:
    """Smooth noise over the whole picture, whose blotches are about `grain` pixels wide."""
    coarse = torch.from_numpy(rng.standard_normal((1, 1, Y.size // grain, X.size // grain), np.float32))
    return F.interpolate(coarse, (Y.size, X.size), mode="bicubic")[0, 0].numpy()


@dataclass(frozen=True)
class Face:
    awake: np.ndarray  # (rows, columns) of grey, with the margin and without a mouth
    blinking: np.ndarray
    mouth_width: float
    reach: float  # how far the mouth opens, in pixels

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Face":
        picture = 70 + 14 * _texture(rng, 10) + 5 * _texture(rng, 3)
        skin = rng.uniform(140, 185) + 8 * _texture(rng, 3) + 7 * _texture(rng, 9)
        _paint(picture, _ellipse(Y - 60, X - MIDDLE_X, 54, rng.uniform(38, 44)), skin)
        _paint(picture, _ellipse(Y - 63, X - MIDDLE_X, 7, 4), skin - 30)  # the nose
        eyes = np.abs(X - MIDDLE_X) - rng.uniform(15, 19)  # across, from the middle of the nearer eye
        _paint(picture, _ellipse(Y - 34, eyes, 1.5, 9), 60)  # the brows
        awake, blinking = picture.copy(), picture
        _paint(awake, _ellipse(Y - 44, eyes, 4, 8), 230)
        _paint(awake, _ellipse(Y - 44, eyes, 3, 3), 35)
        _paint(blinking, _ellipse(Y - 45, eyes, 1, 8), 70)
        return cls(awake, blinking, rng.uniform(13, 17), rng.uniform(9, 12))

    def film(self, rng: np.random.Generator, weights: np.ndarray) -> np.ndarray:
        """Phone weights (steps, phones) -> grey images (T, rows, columns) of uint8."""
        steps = np.arange(len(weights)) * STEP_SECONDS
        times = np.arange(round(steps[-1] * FRAME_RATE)) / FRAME_RATE
        # Lips are slower than the sound that they shape.
        opening, width = (
            np.interp(times, steps, np.convolve(weights @ pose, np.ones(5) / 5, "same")).astype(np.float32)
            for pose in (OPENING, WIDTH - 1)
        )
        blinks = (times + rng.uniform(0, 3)) % 3 < 0.12
        images = np.stack([self.awake, self.blinking])[blinks.astype(int)]
        self._move_mouth(images[:, *MOUTH], self.reach * opening[:, None, None], 1 + width[:, None, None])
        # The head sways: each image is cropped at a corner that drifts within the margin.
        waves = np.sin(2 * np.pi * (rng.uniform(0.2, 0.7, 2) * times[:, None] + rng.random(2)))
        corners = MARGIN + rng.uniform(-3, 3, 2) + rng.uniform(0.5, 2, 2) * waves
        return np.stack([_crop(image, *corner) for image, corner in zip(images, corners, strict=True)])

    def _move_mouth(self, images: np.ndarray, gap: np.ndarray, stretch: np.ndarray) -> None:
        """Drop the jaw and draw the lips in place, on the part (T, h, w) of the images around the mouth."""
        y, x = Y[MOUTH[0]] - MOUTH_Y, X[:, MOUTH[1]] - MIDDLE_X
        # How much of the jaw's drop each pixel follows: none above the mouth or at the edges.
        pull = np.clip(y / 4, 0, 1) * np.clip((31 - y) / 8, 0, 1) * np.clip((28 - np.abs(x)) / 14, 0, 1)
        rows = np.arange(len(y), dtype=np.float32)[:, None] - 0.6 * gap * pull
        above, columns, still = rows.astype(int).clip(0, len(y) - 2), np.arange(x.size), self.awake[MOUTH]
        images[:] = still[above, columns]
        _paint(images, rows - above.astype(np.float32), still[above + 1, columns])
        y, width = y - 0.3 * gap, self.mouth_width * stretch
        _paint(images, _ellipse(y, x, gap / 2 + 3.5, width + 2), 105)  # the lips
        _paint(images, _ellipse(y, x, gap / 2 + 0.6, width - 1), 25)  # the gap between them


def _crop(image: np.ndarray, top: float, left: float) -> np.ndarray:
    """The part (ROWS, COLUMNS) of an image from (top, left) on, interpolated between pixels."""
    part = image[int(top) : int(top) + ROWS + 1, int(left) : int(left) + COLUMNS + 1]
    part = part[:-1] + float(top % 1) * (part[1:] - part[:-1])
    part = part[:, :-1] + float(left % 1) * (part[:, 1:] - part[:, :-1])
    return part.clip(0, 255).astype(np.uint8)

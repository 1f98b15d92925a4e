"""Finding the images in any environment's observations, and translating them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.models.generators import Domain
from real2sim.models.translator import Translator

_WHOLE = "the observation"  # The key of one that is no dict.


def _is_rgb(space: spaces.Space | None) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3 and 3 in space.shape[::2]


def _is_depth(space: spaces.Space | None) -> bool:
    if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        return False
    return len(space.shape) == 2 or (len(space.shape) == 3 and 1 in space.shape[::2])


class ObservationTranslator:
    """Images keep their order of axes, and come out at the translator's size. `space` describes the result."""

    def __init__(
        self,
        space: spaces.Space,
        translator: Translator | Path | str,
        to: Domain,
        keys: Sequence[str] | None,
        depth_key: str,
    ) -> None:
        self._translator = translator if isinstance(translator, Translator) else Translator.load(translator)
        self._to, self._is_dict, image = to, isinstance(space, spaces.Dict), self._translator.spec.preparation.image
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {_WHOLE: space}
        self._keys = [keys] if isinstance(keys, str) else list(keys or (key for key in parts if _is_rgb(parts[key])))
        if not self._keys or not all(_is_rgb(parts.get(key)) for key in self._keys):
            raise InputError(
                f"Found no RGB image{f' under each of {keys}' if keys else ''} in {space}. It must be a uint8 Box of "
                "(H, W, 3) or (3, H, W), alone or in a Dict. Translate before any wrapper that scales or stacks frames."
            )
        self._depth_key = depth_key if image.has_depth else None
        if self._depth_key and not (len(self._keys) == 1 and _is_depth(parts.get(depth_key))):
            raise InputError(
                f"The translator takes {image}, so it needs a Dict with one RGB image and a float depth image in "
                f"metres under '{depth_key}', but got {space}. Name them with keys= and depth_key=."
            )
        self._channels_first = {key for key in self._keys if (parts[key].shape or ())[-1] != 3}
        size = image.height, image.width
        for key in self._keys:
            parts[key] = spaces.Box(0, 255, (3, *size) if key in self._channels_first else (*size, 3), np.uint8)
        if image.depth_range_m:
            shape = parts[depth_key].shape or ()
            self._depth_shape = size if len(shape) == 2 else (*size, 1) if shape[2] == 1 else (1, *size)
            # A little beyond the far end, which rounding can pass.
            parts[depth_key] = spaces.Box(0, image.depth_range_m[1] * 1.001, self._depth_shape, np.float32)
        self.space = spaces.Dict(list(parts.items())) if self._is_dict else parts[_WHOLE]

    def _frame(self, observation: dict[str, np.ndarray], key: str) -> Frame:
        rgb = np.moveaxis(observation[key], 0, 2) if key in self._channels_first else observation[key]
        depth_m = np.array(observation[self._depth_key], np.float32, order="C").squeeze() if self._depth_key else None
        return Frame(np.array(rgb, order="C"), depth_m, key)  # Copied: renderers often return an upside-down view.

    def __call__(self, observations: Sequence[Any]) -> list[Any]:
        """New observations for these, from one pass through the generator."""
        results = [dict(observation) if self._is_dict else {_WHOLE: observation} for observation in observations]
        places = [(result, key) for result in results for key in self._keys]
        frames = self._translator.translate_frames([self._frame(*place) for place in places], self._to)
        for (result, key), frame in zip(places, frames, strict=True):
            result[key] = np.moveaxis(frame.rgb, 2, 0).copy() if key in self._channels_first else frame.rgb
            if self._depth_key and frame.depth_m is not None:
                result[self._depth_key] = frame.depth_m.reshape(self._depth_shape)
        return results if self._is_dict else [result[_WHOLE] for result in results]

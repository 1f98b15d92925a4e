"""Whether a translator is fit to put in front of a policy, and what to do if it is not."""

from typing import Any, NamedTuple

import numpy as np

from real2sim.evaluation.examination import Examination
from real2sim.sim.twins import MOST_STRAIN

_FEWEST_FRAMES = 8
_MOST_LOST = 0.1
_MOST_INVENTED = 0.15
_FEWEST_MATCHED = 0.6
_LEAST_LIKENESS = 0.8
_INVERTED = -0.2
# Pixels, in an image 128 px wide.
_MOST_SHIFT, _FAR_SHIFT, _MOST_CAMERA_MOVE = 1.1, 3.0, 1.8
_MOST_FAR = 0.15

_TRAIN_LONGER = "Train longer, with twice the --steps."
_MORE_FRAMES = "Record more frames, with the object in view and in many places, and train again."
_ALIGN = "Align the camera: run `real2sim align` on these frames, and train again on them."


class Fault(NamedTuple):
    kind: str  # One word, for programs.
    finding: str
    next_step: str


def _median(values: np.ndarray) -> float | None:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else None


def figures(exam: Examination) -> dict[str, Any]:
    """None where there is nothing to measure."""
    mm_per_px = np.full(len(exam.lost), np.nan) if exam.mm_per_px is None else exam.mm_per_px
    return {
        "shift_px": _median(exam.distances_px),
        "shift_mm": _median(exam.distances_px * mm_per_px),
        "lost_rate": float(exam.lost.mean()),
        "invented_rate": float(exam.invented.mean()) if exam.invented is not None and len(exam.invented) else None,
        "jitter_px": _median(exam.jitters_px),
        "jitter_mm": _median(exam.jitters_px * np.median(mm_per_px)),
        "camera_moved_px": exam.camera_moved_px,
    }


def faults(exam: Examination) -> list[Fault]:
    """The likeliest cause comes first. An empty list is a pass."""
    count, _, width, _ = exam.translated["rgb"].shape
    pixel, measured, found = max(1, width / 128), figures(exam), []
    has_scene, distances_px = exam.outlined is not None, exam.distances_px[np.isfinite(exam.distances_px)]
    if exam.likeness < _INVERTED:
        return [Fault("inverted", "The translator inverts colours.", "Train again, with --scene if there is one.")]
    if (lost := measured["lost_rate"]) > _MOST_LOST:
        causes = "the translator erases it, they do not show it, or the camera has moved far"
        finding = f"The object is lost in {lost:.0%} of the frames: {causes}."
        found.append(Fault("lost", finding, _MORE_FRAMES))
    if (moved_px := exam.camera_moved_px or 0) > _MOST_CAMERA_MOVE * pixel:
        finding = f"The cell is {moved_px:.1f} px from where the translator has it, as if the camera had moved."
        found.insert(0 if lost < 0.9 else 1, Fault("camera", finding, _ALIGN))
    elif (exam.camera_strain or 0) > 1.5 * MOST_STRAIN:
        found.append(Fault("camera", "The camera is further from the scene's than policies are trained for.", _ALIGN))
    if (shift_px := measured["shift_px"] or 0) > _MOST_SHIFT * pixel:
        found.append(Fault("shifted", f"The translator moves the object by a median {shift_px:.1f} px.", _TRAIN_LONGER))
    elif (far := np.sum(distances_px > _FAR_SHIFT * pixel) / count) > _MOST_FAR:
        found.append(Fault("shifted", f"The object is far off in {far:.0%} of the frames.", _MORE_FRAMES))
    if (invented := measured["invented_rate"] or 0) > _MOST_INVENTED:
        finding = f"With the object painted out, the translator still sees one in {invented:.0%} of the frames."
        found.append(Fault("invented", finding, _TRAIN_LONGER))
    if has_scene and not found and len(distances_px) < _FEWEST_MATCHED * count:
        found.append(Fault("unmatched", f"Only {len(distances_px)} of {count} frames match the scene.", _ALIGN))
    if has_scene and exam.likeness < _LEAST_LIKENESS:
        found.append(Fault("unlike", "The translations do not look like the simulator.", _TRAIN_LONGER))
    if count < _FEWEST_FRAMES:
        finding = f"{count} frames are too few to judge by."
        found.insert(0, Fault("few_frames", finding, f"Give {_FEWEST_FRAMES} or more, with the object in many places."))
    return found

"""What a page shows of a translator: its verdict, its worst frames and its training."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from real2sim.core.devices import Command
from real2sim.core.scene import Part
from real2sim.core.sim_batch import Images
from real2sim.evaluation import verdict
from real2sim.evaluation.examination import Examination, examine
from real2sim.evaluation.page import Card, Curve, Findings
from real2sim.frames.source import FrameFiles
from real2sim.models.pipeline import Pipeline
from real2sim.models.translator import Translator
from real2sim.sim.stage import Stage
from real2sim.sim.twins import MOST_PIXELS

_SIM_FRAMES = 6
_OUTLINED = {Part.HELD: "#0ff", Part.TARGET: "#f0f"}
_ENLARGED = 4


def _outlines(parts: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Colours, and (P, 2) polygons along the pixels' outer borders."""
    for part, colour in _OUTLINED.items():
        mask = cv2.resize((parts == part).view(np.uint8), None, fx=_ENLARGED, fy=_ENLARGED, interpolation=0)
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            yield colour, (cv2.approxPolyDP(contour, _ENLARGED / 2, closed=True)[:, 0] + 0.5) / _ENLARGED


def _commands(pipeline: Pipeline, translated: Images) -> list[Command]:
    skill, count = pipeline.scene.skill, len(translated["rgb"])
    senses = np.tile(pipeline.scene.resting_senses(), (count, 1))
    return [skill.command(action) for action in pipeline.actions(translated | {"robot": senses})]


def _note(exam: Examination, index: int) -> str:
    if exam.lost[index]:
        return "No object is seen"
    if np.isnan(distance_px := exam.distances_px[index]):
        return "It does not match the scene"
    in_mm = "" if exam.mm_per_px is None else f", {distance_px * exam.mm_per_px[index]:.2f} mm"
    return f"Shift {distance_px:.2f} px{in_mm}"


def _real_cards(
    translator: Translator, names: list[str], real: Images, exam: Examination, pipeline: Pipeline | None
) -> Iterator[Card]:
    has_actions = pipeline and not pipeline.scene.second_camera  # These frames are of one camera.
    commands = _commands(pipeline, exam.translated) if pipeline and has_actions else None
    badness = np.where(exam.lost, np.inf, np.nan_to_num(exam.distances_px, nan=1e9))
    for index in np.argsort(-badness, kind="stable"):
        there = {key: value[index : index + 1] for key, value in exam.translated.items()}
        back = translator.translate(there, "real")["rgb"][0] if translator.translates_to("real") else None
        notes, arrow = [names[index], _note(exam, index)], None
        if pipeline and commands:
            move_m, camera = commands[index].displacement_m, pipeline.scene.camera
            notes.append("Move {:+.1f}, {:+.1f}, {:+.1f} mm".format(*1000 * move_m))
            notes[-1] += {None: "", True: ", close", False: ", open"}[commands[index].close]
            arrow = move_m / pipeline.scene.skill.max_step_m() * [1, 1, 0] @ camera.camera_to_body()[:3, :2]
        outlines = [] if exam.outlined is None else list(_outlines(exam.outlined[index]))
        yield Card(notes, real["rgb"][index], there["rgb"][0], back, outlines, arrow, doubtful=badness[index] >= 1e9)


def _sim_cards(translator: Translator, translated: Images) -> Iterator[Card]:
    """With no scene to render, the frames' own translations stand for the sim domain."""
    sim = {key: value[:: -(-len(value) // _SIM_FRAMES)] for key, value in translated.items()}
    parts = np.zeros(sim["rgb"].shape[:3], int)
    if scene := translator.spec.scene:
        stage = Stage(scene)
        drawing = stage.draw(stage.views(stage.likely_states(np.random.default_rng(0), _SIM_FRAMES)))
        sim, parts = stage.images(drawing), drawing.parts
    for start, there, back, mask in zip(*translator.generators.there_and_back(sim, "real"), parts, strict=True):
        yield Card([], start, there, back, list(_outlines(mask)))


def _curves(model: str, folder: Path) -> Iterator[Curve]:
    if not (folder / "tensorboard").is_dir():
        return
    logger = logging.getLogger("tensorboard")  # It warns of every run that was resumed or started again.
    was_disabled, logger.disabled = logger.disabled, True
    events = EventAccumulator(str(folder / "tensorboard"), {"scalars": 200}).Reload()
    logger.disabled = was_disabled
    for tag in sorted(events.Tags()["scalars"]):
        points = np.array([(event.step, event.value) for event in events.Scalars(tag)])
        if len(points := points[np.isfinite(points[:, 1])]) > 1:
            yield Curve(f"{model}: {tag}", points)


def findings(
    translator: Translator, files: FrameFiles, most: int, pipeline: Pipeline | None
) -> tuple[Findings, dict[str, Any]]:
    """What the page shows of up to `most` frames, and the same in figures."""
    prepare, names, images = translator.spec.preparation, [], []
    for frame in files.spread(min(most, MOST_PIXELS // (prepare.image.width * prepare.image.height)), prepare.needed):
        names.append(Path(frame.name).name)
        images.append(prepare(frame))
    real = {key: np.concatenate([one[key] for one in images]) for key in images[0]}
    exam = examine(translator, real)
    faults, figures = verdict.faults(exam), verdict.figures(exam)
    shown = Findings(
        faults,
        figures,
        has_scene=translator.spec.scene is not None,
        real=list(_real_cards(translator, names, real, exam, pipeline)),
        sim=list(_sim_cards(translator, exam.translated)) if translator.translates_to("real") else [],
        curves=[*_curves("Translator", translator.folder), *(_curves("Policy", pipeline.folder) if pipeline else ())],
    )
    outcome = {"verdict": "fail" if faults else "pass", "faults": [fault._asdict() for fault in faults]}
    return shown, {"frames": len(names)} | figures | outcome

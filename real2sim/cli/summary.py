"""A command's result, for a person to read."""

from typing import Any

_SHOWN = (
    "on",
    "frames",
    "width",
    "height",
    "mean_rgb",
    "near_duplicates",
    "depth_median_m",
    "clearance_mm",
    "mm_per_pixel",
    "yaw_tolerance_deg",
    "triangles",
    "teacher_success_rate",
    "scene",
    "preview",
    "views",
    "fx",
    "fy",
    "cx",
    "cy",
    "rms_px",
    "moved_px",
    "error_px",
    "overlay",
    "real_to_sim",
    "sim_to_real",
    "action_difference",
    "shift_px",
    "shift_mm",
    "jitter_px",
    "lost_rate",
    "invented_rate",
    "camera_moved_px",
    "verdict",
    "error_mm",
    "translator_error_mm",
    "photos",
    "steps",
    "mean_steps",
    "episodes_done",
    "retries",
    "succeeded_once",
    "peak_force_n",
    "latency_ms_p50",
    "latency_ms_p99",
    "stop_reason",
    "seconds",
    "out",
    "backup",
    "report",
    "log",
)


def _rates(score: dict[str, Any]) -> str:
    rates = (
        "{} {:.1%} ({:.1%} to {:.1%})".format(kind, score[f"{kind}_rate"], *score[f"{kind}_interval"])
        for kind in ("success", "clean")
    )
    return f"{', '.join(rates)} in {score['episodes']} episodes"


def summarise(result: dict[str, Any]) -> str:
    lines = [f"{_rates(result)}, with 95% intervals"] if "success_rate" in result else []
    lines += [f"  task {task}: {_rates(score)}" for task, score in result.get("tasks", {}).items()]
    lines += [f"  {name}: {_rates(score)}" for name, score in result.get("baselines", {}).items()]
    for name, place_m in result.get("positions_m", {}).items():
        lines.append(f"{name}: " + ("{:+.5f} {:+.5f} {:+.5f} m".format(*place_m) if place_m else "no object"))
    lines += [f"{fault['finding']} {fault['next_step']}" for fault in result.get("faults", ())]
    for key in _SHOWN:
        if (value := result.get(key)) is not None:
            lines.append(f"{key}: {value:.5g}" if isinstance(value, float) else f"{key}: {value}")
    return "\n".join(lines)

"""Markdown for the papers' experiments."""

from collections.abc import Sequence

from paper_runs import Result, grouped

from real2sim.evaluation.score import wilson_interval

_LEARNED = 0.9


def _percent(share: float) -> str:
    return f"{100 * share:.1f}".removesuffix(".0")


def rate(successes: int, episodes: int) -> str:
    """With its 95% Wilson interval."""
    if not episodes:
        return ""
    low, high = wilson_interval(successes, episodes)
    return f"{_percent(successes / episodes)}% ({_percent(low)}-{_percent(high)})"


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]], note: str = "") -> None:
    """Nothing, if there are no rows."""
    if rows:
        first, *others = ("| " + " | ".join(map(str, row)) + " |" for row in (header, *rows))
        print("\n".join([first, "|---" * len(header) + "|", *others]) + (f"\n\n{note}\n" if note else "\n"))


def distinct(results: Sequence[Result], key: str) -> str:
    return " and ".join(f"{value:,}" if isinstance(value, int) else value for value in sorted(grouped(results, key)))


def _steps_to_learn(curve: list[list[int]]) -> str:
    return next((f"{steps:,}" for steps, wins, episodes in curve if wins >= _LEARNED * episodes > 0), "never")


def print_learning(trainings: list[Result], note: str) -> None:
    rows = []
    for policy, seeds in grouped(trainings, "policy").items():
        weights = seeds[0]["task_weights"]
        tasks = " ".join(f"{task}:{weight:g}" for task, weight in weights.items())
        learned = "; ".join(_steps_to_learn(one["curve"]) for one in seeds)
        last = [one["curve"][-1] for one in seeds if one["curve"]]
        wins, episodes = (sum(point[column] for point in last) for column in (1, 2))
        setting = tasks, distinct(seeds, "steps"), distinct(seeds, "device")
        rows.append([policy, *setting, learned, episodes, rate(wins, episodes)])
    header = "Training in sim", "Tasks", "Steps", "Device", f"Steps to {_LEARNED:.0%}, by seed", "Last episodes"
    print_table([*header, "Their success"], rows, note)

"""The manual's commands, links and quoted messages, against the code."""

import ast
import functools
import re
import shlex

import pytest
from conftest import REPOSITORY

from real2sim.cli import main as cli_main

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def fenced(page):
    return "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))


def test_every_command_line_parses(cli, monkeypatch):
    for name, command in cli_main._COMMANDS.items():
        monkeypatch.setitem(cli_main._COMMANDS, name, functools.wraps(command)(lambda *_, **__: {}))
    lines = [line for page in PAGES for line in re.findall(r"^ *real2sim ([a-z].*)", fenced(page), re.MULTILINE)]
    assert len(lines) > 30
    assert [line for line in lines if cli(*shlex.split(line, comments=True))[0]] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_its_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_troubleshooting_quotes_real_messages():
    trees = (
        ast.parse(path.read_text())
        for folder in ("real2sim", "adapt", "rl", "sim")
        for path in (REPOSITORY / folder).rglob("*.py")
    )
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    symptoms = re.findall(r"^\| (`[^|]*`) \|", (REPOSITORY / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    pieces = [piece.strip() for quote in re.findall("`(.*?)`", "".join(symptoms)) for piece in quote.split("…")]
    assert len(pieces) > 50
    assert [piece for piece in pieces if piece not in texts] == []

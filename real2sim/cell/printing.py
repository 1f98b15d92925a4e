"""A calibration board as a true-scale PDF."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from real2sim.cell.board import Board
from real2sim.core.errors import InputError
from real2sim.core.runs import make_folder, replacing

_PAPERS_MM = {"A4": (210, 297), "A3": (297, 420), "A2": (420, 594), "A1": (594, 841)}
_MARGIN_MM = 16  # Holds the caption, and the white border that finding the board needs.
_RULER_MM = 100
_PX_PER_MM = 16


def print_board(board: Board, path: Path) -> str:
    """Write the board in the middle of the smallest paper that holds it. Returns that paper's name."""
    if path.exists() or path.suffix.lower() != ".pdf":
        raise InputError(f"--print-board needs the name of a .pdf file that does not exist yet, but is {path}.")
    square_mm = 1000 * board.square_m
    short_mm, long_mm = sorted(count * square_mm + 2 * _MARGIN_MM for count in board.squares)
    paper = next((name for name, sides in _PAPERS_MM.items() if short_mm <= sides[0] and long_mm <= sides[1]), None)
    if paper is None or square_mm < 1:
        raise InputError(f"The board {board} does not print: it must fit on A1, with squares of 1 mm or more.")
    square_px = round(square_mm * _PX_PER_MM)
    mm = square_px / square_mm  # Pixels. The resolution gives way, so that a square is a whole number of them.
    width, height = (
        round(side * mm) for side in sorted(_PAPERS_MM[paper], reverse=board.squares[0] > board.squares[1])
    )
    page, pattern = Image.new("1", (width, height), 1), Image.fromarray(board.picture(square_px) > 127)
    page.paste(pattern, ((width - pattern.width) // 2, (height - pattern.height) // 2))

    draw, font = ImageDraw.Draw(page), ImageFont.load_default(3 * mm)
    draw.text((width / 2, 8 * mm), f"This side up (+y). +x is to the right.   {board}", 0, font, "mm")
    left, line = 20 * mm, height - 8 * mm
    draw.rectangle((left, line - 0.3 * mm, left + _RULER_MM * mm - 1, line + 0.3 * mm), 0)
    draw.text((left + (_RULER_MM + 3) * mm, line), f"Print at 100%: this bar is {_RULER_MM} mm long.", 0, font, "lm")
    make_folder(path.parent)
    with replacing(path) as partial:
        page.save(partial, "PDF", resolution=25.4 * mm, title=str(board))
    return paper

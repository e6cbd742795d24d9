"""Draws hand-overs as bars on one time axis."""

from dataclasses import dataclass

LEFT, PLOT_WIDTH, ROW_HEIGHT = 260, 520, 22
OLD, OUTAGE, NEW = "#9aa4af", "#cf222e", "#1f6feb"


@dataclass(frozen=True)
class Handover:
    """When /readyz failed, the successor began and /readyz recovered, in seconds since the old server got TERM."""

    down: float
    began: float
    up: float

    @property
    def outage(self) -> float:
        return self.up - self.down


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{content}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y - 12:.0f}" width="{width:.1f}" height="15" fill="{colour}"/>'


def draw(groups: dict[str, dict[str, Handover]], start_up: float) -> str:
    end = max(handover.up for group in groups.values() for handover in group.values()) + 3
    scale = PLOT_WIDTH / end
    y = 22
    parts = []
    for x, colour, label in (
        (0, OLD, "old server is ready"),
        (180, OUTAGE, "outage"),
        (300, NEW, "new server is ready"),
    ):
        parts += [bar(LEFT + x, y, 15, colour), text(LEFT + x + 21, y, label)]
    for title, group in groups.items():
        y += ROW_HEIGHT + 8
        parts.append(text(12, y, title, 'font-weight="bold"'))
        for name, handover in group.items():
            y += ROW_HEIGHT
            parts.append(text(LEFT - 8, y, name, 'text-anchor="end"'))
            spans = ((0, handover.down, OLD), (handover.down, handover.up, OUTAGE), (handover.up, end, NEW))
            parts += [bar(LEFT + start * scale, y, (stop - start) * scale, colour) for start, stop, colour in spans]
            parts.append(text(LEFT + PLOT_WIDTH + 8, y, f"{handover.outage:.1f} s out"))
    y += ROW_HEIGHT
    parts += [text(LEFT + second * scale, y, str(second), 'text-anchor="middle"') for second in range(0, int(end), 5)]
    y += ROW_HEIGHT
    parts.append(
        text(LEFT, y, f"seconds since the old server got TERM; the API server needs {start_up:.1f} s to start")
    )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + PLOT_WIDTH + 90}" height="{y + 12}"',
            '  font-family="sans-serif" font-size="13" fill="#1f2328">',
            "<title>One API server replaces another</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )

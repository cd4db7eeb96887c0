"""Draw the README's chart from the rows of docs/reference/performance.md whose ratio is in bold."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs" / "reference"
ROW = re.compile(r"^\| ([^|]+) \|[^|]+\| ([^|:]+):[^|]+\| \*\*([\d.]+)×\*\* \|", re.MULTILINE)
LEFT, BAR, LINE = 330, 330, 38


def chart(page: str) -> str:
    rows = sorted(ROW.findall(page.replace("`", "")), key=lambda row: -float(row[2]))
    unit, height = BAR / float(rows[0][2]), LINE * len(rows) + 44
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + BAR + 60} {height}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">Times as fast as the peer</text>',
    ]
    for i, (work, peer, ratio) in enumerate(rows):
        top, width = 34 + LINE * i, float(ratio) * unit
        label = f'<text x="{LEFT - 10}" text-anchor="end"'
        shapes += [
            f'{label} y="{top + 11}">{escape(work)}</text>',
            f'{label} y="{top + 26}" font-size="11" fill="#666">{escape(peer)}</text>',
            f'<rect x="{LEFT}" y="{top + 2}" width="{width:.1f}" height="22" fill="#2a6f97"/>',
            f'<text x="{LEFT + width + 6:.1f}" y="{top + 18}" font-weight="bold">{ratio}×</text>',
        ]
    return "\n".join([*shapes, "</svg>", ""])


if __name__ == "__main__":
    (DOCS / "ratios.svg").write_text(chart((DOCS / "performance.md").read_text("utf-8")), "utf-8")

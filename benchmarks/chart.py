"""A bar chart of two ways' seconds, as SVG."""

COLOURS = {"ddpstream": "#1f6feb", "polars": "#9198a1"}
LEFT, BARS, ROW = 170, 400, 46


def draw(cases: dict[str, dict[str, float]]) -> str:
    longest = max(seconds for ways in cases.values() for seconds in ways.values())
    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    for row, (case, ways) in enumerate(cases.items()):
        top = 10 + row * ROW
        shapes.append(f'<text x="{LEFT - 10}" y="{top + 22}" text-anchor="end">{case}</text>')
        for place, (way, seconds) in enumerate(ways.items()):
            y, width = top + 18 * place, round(BARS * seconds / longest)
            shapes += [
                f'<rect x="{LEFT}" y="{y}" width="{width}" height="16" fill="{COLOURS[way]}"/>',
                f'<text x="{LEFT + width + 6}" y="{y + 13}">{way} {seconds:.2f} s</text>',
            ]
    size = f'width="{LEFT + BARS + 120}" height="{10 + len(cases) * ROW}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, *shapes, "</svg>\n"])

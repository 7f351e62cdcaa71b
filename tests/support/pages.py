"""Pointing at the charts of a page that Playwright has opened."""

TOOLTIP = """chart => [...document.querySelectorAll(`#${chart} .hoverlayer text`)].flatMap(text => {
    const lines = [...text.querySelectorAll(".line")];
    return (lines.length ? lines : [text]).map(line => line.textContent);
})"""
PLACE_OF_POINT = """([chart, trace, point]) => {
    const { data, _fullLayout: { xaxis, yaxis } } = document.getElementById(chart);
    const { x, y } = data[trace];
    return [xaxis.d2p(x[point]) / xaxis._length, yaxis.d2p(y[point]) / yaxis._length];
}"""


def point_at(page, chart, across, down=0.5, plot=0):
    """Move the mouse to a place in a chart's plot, given as shares of its width and height."""
    area = page.locator(f"#{chart} .nsewdrag").nth(plot)
    box = area.evaluate(
        "area => (area.scrollIntoView({block: 'center'}), area.getBoundingClientRect().toJSON())"
    )
    inside = min(max(across * box["width"], 1), box["width"] - 1)
    page.mouse.move(box["x"] + inside, box["y"] + down * box["height"])


def hover(page, chart, across, down=0.5, plot=0):
    """The lines of the tooltip at a place in a chart."""
    page.evaluate("chart => Plotly.Fx.unhover(chart)", chart)
    point_at(page, chart, across, down, plot)
    page.wait_for_selector(f"#{chart} .hoverlayer text", state="attached", timeout=10_000)
    return [line.replace("\N{MINUS SIGN}", "-").strip() for line in page.evaluate(TOOLTIP, chart)]


def hover_point(page, chart, trace, point):
    return hover(page, chart, *page.evaluate(PLACE_OF_POINT, [chart, trace, point]))

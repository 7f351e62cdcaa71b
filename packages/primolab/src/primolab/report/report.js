const stored = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");
const figures = stored("figures");
const timeline = stored("timeline");
const choices = document.querySelectorAll(".choice select");
// On a touch screen a swipe must scroll the page, so there the buttons zoom.
const touch = matchMedia("(pointer: coarse)").matches;
const buttons = [["toImage", "zoomIn2d", "zoomOut2d", "autoScale2d"]];
const options = { responsive: true, displaylogo: false, modeBarButtons: buttons, doubleClick: "autosize" };
const MARGIN = 0.05;

const overTime = (layout) => layout.meta === "timeline";

// The ranges that fit each axis of values to the lines within the zoomed dates.
function fittedRanges(data, { xaxis }) {
  const [from, to] = xaxis.range ?? [];
  const place = (label, point) => (xaxis.type === "date" ? `${label} 00:00` : point);
  const shown = timeline.map((label, point) => place(label, point) >= from && place(label, point) <= to);
  const values = {};
  for (const trace of data) {
    if (trace.mode !== "lines" || trace.visible === "legendonly") continue;
    const axis = (trace.yaxis ?? "y").replace("y", "yaxis");
    const own = trace.y.filter((value, point) => shown[point] && value !== null);
    values[axis] = (values[axis] ?? []).concat(own, trace.fill === "tozeroy" ? [0] : []);
  }
  const changes = {};
  for (const [axis, all] of Object.entries(values)) {
    const low = all.reduce((a, b) => Math.min(a, b), Infinity);
    const high = all.reduce((a, b) => Math.max(a, b), -Infinity);
    if (xaxis.autorange || !(high > low)) changes[`${axis}.autorange`] = true;
    else changes[`${axis}.range`] = [low - MARGIN * (high - low), high + MARGIN * (high - low)];
  }
  return changes;
}

async function draw(id, figure) {
  const chart = document.getElementById(id);
  const { data, layout } = structuredClone(figure);
  const before = chart.layout;
  for (const trace of data) if (trace.x === "timeline") trace.x = timeline;
  if (layout.xaxis?.categoryarray === "timeline") layout.xaxis.categoryarray = timeline;
  if (touch) layout.dragmode = false;
  const zoomed = before && overTime(layout) && !before.xaxis.autorange;
  if (zoomed) Object.assign(layout.xaxis, { range: before.xaxis.range, autorange: false });
  await Plotly.react(chart, data, layout, options);

  const rescale = () => Plotly.relayout(chart, fittedRanges(chart.data, chart.layout));
  if (zoomed) await rescale();
  if (!before && overTime(layout)) {
    chart.on("plotly_relayout", (changes) => Object.keys(changes).some((key) => key.startsWith("xaxis")) && rescale());
    chart.on("plotly_restyle", rescale);
  }
}

function markOverflow() {
  for (const box of document.querySelectorAll(".scrolls")) {
    box.classList.toggle("overflows", box.scrollWidth > box.clientWidth + 1);
  }
}

for (const choice of choices) {
  choice.addEventListener("change", () => {
    for (const other of choices) other.selectedIndex = choice.selectedIndex;
    for (const [id, figure] of Object.entries(figures)) {
      if (Array.isArray(figure)) draw(id, figure[choice.selectedIndex]);
    }
  });
}
addEventListener("resize", markOverflow);
markOverflow();

// From the top down, with a pause in which the browser can show each chart.
(async () => {
  const charts = [...document.querySelectorAll("div[id]")].filter(({ id }) => id in figures);
  const first = (id) => (Array.isArray(figures[id]) ? figures[id][choices[0]?.selectedIndex ?? 0] : figures[id]);
  for (const { id, style } of charts) style.height = `${first(id).layout.height}px`;
  for (const { id } of charts) {
    await draw(id, first(id));
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.classList.add("drawn");
})();

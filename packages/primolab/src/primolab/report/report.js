const figures = JSON.parse(document.getElementById("figures").textContent);
const choices = document.querySelectorAll(".choice select");
const options = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };

function draw(ticker, onlyByTicker) {
  for (const [id, figure] of Object.entries(figures)) {
    const byTicker = Array.isArray(figure);
    if (onlyByTicker && !byTicker) continue;
    const { data, layout } = byTicker ? figure[ticker] : figure;
    document.getElementById(id).style.height = `${layout.height}px`;
    Plotly.react(id, data, layout, options);
  }
  for (const choice of choices) choice.selectedIndex = ticker;
}

for (const choice of choices) {
  choice.addEventListener("change", () => draw(choice.selectedIndex, true));
}
draw(0, false);

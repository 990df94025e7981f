// Draws each figure that charts.py describes, in the style sheet's colours.
const palette = getComputedStyle(document.documentElement);
const colour = (name) => palette.getPropertyValue(name).trim();
const withColours = (key, value) =>
  /color$/.test(key) ? colour(value.slice("var(".length, -1)) : value;

for (const chart of document.querySelectorAll(".chart")) {
  const { data, layout } = JSON.parse(chart.dataset.figure, withColours);
  const look = {
    font: { family: "system-ui, sans-serif", size: 12, color: colour("--muted") },
    hoverlabel: { bgcolor: colour("--card"), font: { color: colour("--ink") }, namelength: -1 },
    margin: { l: 50, r: 24, t: 18, b: 24 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    dragmode: false,
  };
  Plotly.newPlot(chart, data, { ...look, ...layout }, { responsive: true, displayModeBar: false });
}

// Paper has a width of its own, and printing does not wait for a new drawing.
addEventListener("beforeprint", () => {
  for (const svg of document.querySelectorAll(".chart .main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
});
addEventListener("afterprint", () => {
  for (const svg of document.querySelectorAll(".chart .main-svg")) svg.removeAttribute("viewBox");
});

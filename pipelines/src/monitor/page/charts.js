// The figures over time.

const CHART_HEIGHT = 150;
/** The seconds that may lie between two labels. */
const TIME_STEPS = [
  ...[1, 60].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 6, 12, 24, 48, 168, 720, 4320].map((hours) => hours * 3600),
];

/** @type {(index: number, title: string, note: string) => ChartPlan} */
const latencyPlan = (index, title, note) => ({
  title,
  note,
  format: duration,
  lines: ["p50", "p90", "p95", "p99"].map((label, rank) => ({
    label,
    colour: `--line-${rank + 1}`,
    value: (point) => (point.written > 0 ? point.latencies[index][rank] : null),
  })),
});

/** @type {ChartPlan[]} */
const CHART_PLANS = [
  latencyPlan(2, "End-to-end latency", "message to acknowledgement"),
  latencyPlan(0, "Source queuing latency", "message to read"),
  latencyPlan(1, "Processing latency", "read to acknowledgement"),
  {
    title: "Rates",
    note: "rows a second",
    format: rough,
    lines: /** @type {const} */ ([["arrived", 3], ["read", 1], ["written", 2]]).map(([label, line]) => ({
      label,
      colour: `--line-${line}`,
      value: (point) => point[label] / point.seconds,
    })),
  },
  {
    title: "Lag",
    note: "offsets still to read",
    format: rough,
    lines: [{ label: "all partitions", colour: "--line-1", value: (point) => point.lag }],
  },
  {
    title: "State",
    note: "in memory",
    format: bytes,
    lines: [{ label: "all steps", colour: "--line-1", value: (point) => point.stateBytes }],
  },
];

/** @param {string} variable */
const themed = (variable) => () => getComputedStyle(document.documentElement).getPropertyValue(variable);

/** @param {ChartPlan} plan */
function addChart({ title, note, format, lines }) {
  const holder = element("div", "chart");
  const heading = element("h2", "", title, element("span", "muted", note));
  byId("charts").append(element("section", "card", heading, holder));
  const axis = { stroke: themed("--muted"), font: "11px system-ui, sans-serif", ticks: { show: false } };
  /** @type {uPlot.Options} */
  const options = {
    width: holder.clientWidth,
    height: CHART_HEIGHT,
    padding: [8, 24, 0, 0],
    cursor: { sync: { key: "flow" }, y: false, drag: { x: false } },
    scales: {
      x: { range: (_, first, last) => (first === last ? [first - 5, last] : [first, last]) },
      y: { range: (_, least, most) => [0, most * 1.1 || 1] },
    },
    axes: [
      { ...axis, size: 26, space: 70, incrs: TIME_STEPS, grid: { show: false }, values: timeLabels },
      { ...axis, size: 58, grid: { stroke: themed("--border"), width: 1 }, values: (_, ticks) => ticks.map(format) },
    ],
    series: [
      { label: "at", value: (...at) => legendText((seconds) => clock(seconds * 1e3), ...at) },
      ...lines.map(({ label, colour }) => /** @type {uPlot.Series} */ ({
        label,
        stroke: themed(colour),
        width: 1.5,
        points: { size: 3, fill: themed(colour) },
        value: (...at) => legendText(format, ...at),
      })),
    ],
  };
  const chart = new uPlot(options, [[], ...lines.map(() => [])], holder);
  new ResizeObserver(() => chart.setSize({ width: holder.clientWidth, height: CHART_HEIGHT })).observe(holder);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw(false));
  return chart;
}

/**
 * The value under the pointer, or else the latest.
 * @param {(value: number) => string} format
 * @param {uPlot} chart
 * @param {number | null} value
 * @param {number} line
 * @param {number | null} pointedAt
 */
function legendText(format, chart, value, line, pointedAt) {
  const shown = pointedAt == null ? chart.data?.[line]?.at(-1) : value;
  return shown == null ? NOTHING : format(shown);
}

/** @type {(chart: uPlot, ticks: number[]) => string[]} */
function timeLabels(_, ticks) {
  const step = ticks[1] - ticks[0];
  /** @type {Intl.DateTimeFormatOptions} */
  const style = step >= 86400 ? { day: "numeric", month: "short" } : { timeStyle: step >= 60 ? "short" : "medium" };
  return ticks.map((seconds) => new Date(seconds * 1e3).toLocaleString("en-GB", style));
}

const charts = CHART_PLANS.map(addChart);

/**
 * A log has nothing for the time between runs or of idleness, so the lines break there.
 * @param {Point[]} points
 */
function drawCharts(points) {
  const inOrder = points.toSorted((a, b) => a.end - b.end);
  const samples = inOrder.flatMap((point, index) => {
    const followsGap = index > 0 && point.start - inOrder[index - 1].end > 1;
    return [...(followsGap ? [{ time: point.start, point: null }] : []), { time: point.end, point }];
  });
  charts.forEach((chart, index) => {
    const values = CHART_PLANS[index].lines.map((line) => samples.map(({ point }) => point && line.value(point)));
    chart.setData([samples.map(({ time }) => time), ...values]);
  });
}

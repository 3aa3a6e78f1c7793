// What is read first: how each flow is, and the main figures of one.

/** @type {Health[]} */
const WORST_FIRST = ["down", "stalled", "degraded", "unknown", "healthy", "stopped"];

/** @param {Flow[]} flows */
function worstFirst(flows) {
  return flows.toSorted((a, b) => WORST_FIRST.indexOf(a.diagnosis.health) - WORST_FIRST.indexOf(b.diagnosis.health));
}

/** @type {(flow: Flow, isChosen: boolean) => HTMLElement} */
function flowLink({ name, diagnosis }, isChosen) {
  const link = element("a", "", name, badge(diagnosis.health));
  const href = `#${new URLSearchParams({ flow: name })}`;
  return Object.assign(link, { href, title: diagnosis.sentence, ariaCurrent: String(isChosen) });
}

/** @param {Flow} flow */
function verdict({ name, diagnosis }) {
  const heading = element("h1", "", name, badge(diagnosis.health));
  return element("div", `card ${diagnosis.health}`, heading, sentence(diagnosis.sentence));
}

/**
 * The largest first. A source that did not answer has none.
 * @param {Progress} report
 */
function partitionLags({ sources }) {
  const lags = sources.flatMap(({ endOffset, latestOffset }) =>
    Object.entries(latestOffset ?? {}).flatMap(([topic, ends]) =>
      Object.entries(ends).map(([partition, end]) => ({
        name: `${topic}-${partition}`,
        lag: Math.max(0, end - (endOffset[topic]?.[partition] ?? 0)),
      })),
    ),
  );
  return lags.sort((a, b) => b.lag - a.lag);
}

/** @type {(label: string, value: string, note: string) => HTMLElement} */
const tile = (label, value, note) =>
  element("div", "card", element("h2", "", label), element("strong", "", value), aside(note));

/** @param {Flow} flow */
function tiles({ diagnosis, progress, rows, checkpoints, failures }) {
  if (!progress) return [];
  const { latencies, sources, sink, stateOperators, restarts } = progress;
  const [checkpoint, failure] = [checkpoints.at(-1), failures.at(-1)];
  const lags = partitionLags(progress).map(({ lag }) => lag);
  const keys = sum(stateOperators.map((state) => state.numRowsTotal));
  const pace = [
    sink.numOutputRows > 0
      ? tile("Latency, p99", duration(latencies.e2eLatencyMs.P99), `p50 ${duration(latencies.e2eLatencyMs.P50)}`)
      : tile("Latency, p99", NOTHING, "no row was written"),
    tile("Reading", `${rough(progress.processedRowsPerSecond)}/s`, `${rough(progress.inputRowsPerSecond)}/s arrive`),
    sources.every((source) => source.latestOffset)
      ? tile("Lag", rough(sum(lags)), `in ${lags.filter(Boolean).length} of ${lags.length} partitions`)
      : tile("Lag", NOTHING, "a source did not answer"),
  ];
  const hasHalted = ["down", "stopped"].includes(diagnosis.health);
  return [
    ...(hasHalted ? [tile("Reading", NOTHING, `the flow is ${diagnosis.health}`)] : pace),
    tile("State", bytes(sum(stateOperators.map((state) => state.memoryUsedBytes))), `${exact(keys)} keys`),
    tile("Bad rows", rough(rows.skipped + rows.deadLettered), `and ${rough(rows.late)} late`),
    checkpoint
      ? tile("Checkpoint", duration(checkpoint.durationMs), `at ${clock(checkpoint.timestamp)}`)
      : tile("Checkpoint", NOTHING, "none yet"),
    tile("Restarts", exact(restarts), failure ? `failed at ${clock(failure.timestamp)}` : "no failure"),
  ];
}

// The tables under the charts. Lists have the latest first.

/** @param {Flow} flow */
function details(flow) {
  const { progress } = flow;
  const ofReport = progress ? [lagCard(progress), stateCard(progress)] : [];
  return [...ofReport, accountCard(flow), badRowsCard(flow), checkpointsCard(flow), eventsCard(flow)];
}

/** @param {Progress} report */
function lagCard(report) {
  const lags = partitionLags(report);
  const rows = lags.map(({ name, lag }) => [name, bar(["load", lag / lags[0].lag]), exact(lag)]);
  return card("Lag by partition", table({ Partition: "", "": "wide", Offsets: "number" }, rows, "It is not known."));
}

/** @param {Progress} report */
function stateCard(report) {
  const rows = report.stateOperators.map((of) => [of.operatorName, exact(of.numRowsTotal), bytes(of.memoryUsedBytes)]);
  const states = table({ Step: "", Keys: "number", Memory: "number" }, rows, "No step keeps state.");
  return card("Watermark and state", watermarkLine(report), states);
}

/** @param {Progress} report */
function watermarkLine(report) {
  if (!report.eventTime) return aside("No source has event time.");
  const { watermark, heldBy } = report.eventTime;
  const holder = heldBy ? `It is held by \`${heldBy}\`.` : "All partitions are idle.";
  if (!watermark) return element("p", "", sentence(`There is no watermark yet. ${holder}`));
  const age = endOf(report) - Date.parse(watermark);
  const offset = `${duration(Math.abs(age))} ${age < 0 ? "ahead of" : "behind"} the clock`;
  return element("p", "", sentence(`The watermark is at ${clock(watermark)}, ${offset}. ${holder}`));
}

/** @param {Flow} flow */
function accountCard({ rows: { read, added, written, filtered, absorbed, late, skipped, deadLettered } }) {
  const outcomes = { written, filtered, absorbed, late, skipped, "dead letters": deadLettered };
  const underWay = Math.max(0, read + added - sum(Object.values(outcomes)));
  const rows = Object.entries({ ...outcomes, "under way or replayed": underWay })
    .filter(([, count]) => count > 0)
    .map(([name, count]) => [name, bar(["load", count / (read + added)]), exact(count)]);
  const intake = element("p", "", `${exact(read)} read`, added ? `, and ${exact(added)} added by steps.` : ".");
  return card("Where the rows went", intake, table({ Outcome: "", "": "wide", Rows: "number" }, rows, ""));
}

/** @param {Flow} flow */
function badRowsCard({ badRows }) {
  const rows = badRows.toReversed().map(({ timestamp, step, position, reason }) => [
    clock(timestamp),
    element("div", "", element("div", "reason", reason), element("div", "muted", `${step}, ${position}`)),
  ]);
  return card("Latest bad and late rows", table({ Time: "time", Reason: "" }, rows, "There have been none."));
}

/** @param {Flow} flow */
function checkpointsCard({ checkpoints, numCheckpoints }) {
  const rows = checkpoints.toReversed().map(({ timestamp, epoch, durationMs, storageMs, sinkMs }) => [
    clock(timestamp),
    exact(epoch),
    ...[durationMs, storageMs, sinkMs].map(duration),
  ]);
  const columns = { Time: "time", Epoch: "number", Took: "number", Storage: "number", Commit: "number" };
  return card(`Checkpoints (${exact(numCheckpoints)})`, table(columns, rows, "There have been none."));
}

/** @param {Flow} flow */
function eventsCard({ changes, failures }) {
  const events = [
    ...changes.map(({ timestamp, diagnosis }) => ({ timestamp, health: diagnosis.health, text: diagnosis.sentence })),
    ...failures.map(({ timestamp, reason }) => ({ timestamp, health: null, text: reason })),
  ];
  const rows = events
    .sort((a, b) => Date.parse(b.timestamp) - Date.parse(a.timestamp))
    .map(({ timestamp, health, text }) => {
      const mark = health ? badge(health) : element("span", "badge down", "failure");
      return [clock(timestamp), element("div", "", mark, " ", sentence(text))];
    });
  return card("Health and failures", table({ Time: "time", Event: "" }, rows, "Nothing has happened yet."));
}

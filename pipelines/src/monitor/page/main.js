// Shows the log that is in the page or, if there is none, keeps asking the pipeline.

const POLL_PAUSE_MS = 1000;
const ANSWER_DEADLINE_MS = 5000;

/**
 * The flow in the address, or else the one that is worst off.
 * @param {Board} board
 */
function chosenFlow({ flows }) {
  const name = new URLSearchParams(location.hash.slice(1)).get("flow");
  return flows.find((flow) => flow.name === name) ?? worstFirst(flows)[0];
}

/** @type {(board: Board, flow: Flow, mode: string) => void} */
function show(board, flow, mode) {
  document.title = `${worstFirst(board.flows)[0].diagnosis.health} · ${board.name} · Swiftwater`;
  fill(byId("pipeline"), board.name);
  fill(byId("freshness"), flow.progress ? `${mode}, as of ${clock(endOf(flow.progress))}` : mode);
  fill(byId("flows"), ...(board.flows.length > 1 ? board.flows.map((each) => flowLink(each, each === flow)) : []));
  fill(byId("verdict"), verdict(flow));
  fill(byId("tiles"), ...tiles(flow));
  fill(byId("graph"), graph(flow));
  fill(byId("details"), ...details(flow));
}

/** @param {Log} log */
function showLog({ board, histories }) {
  const flow = chosenFlow(board);
  show(board, flow, "From a log");
  drawCharts(histories[flow.name]);
}

/** @param {string} path */
async function ask(path) {
  // The page's own address may have a password in it, which `fetch` refuses.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(ANSWER_DEADLINE_MS) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

/** The flow and the report that the charts end with. */
let charted = "";

async function refresh() {
  /** @type {Board} */
  const board = await ask("api/flows");
  if (board.flows.length === 0) {
    ["freshness", "flows", "tiles", "graph", "details"].forEach((id) => fill(byId(id)));
    return fill(byId("verdict"), "This copy has no share of the work at the moment.");
  }
  const flow = chosenFlow(board);
  show(board, flow, "Live");
  const latest = `${flow.name} ${flow.progress?.timestamp}`;
  if (latest === charted) return;
  drawCharts(await ask(`api/history?${new URLSearchParams({ flow: flow.name })}`));
  charted = latest;
}

async function keepRefreshing() {
  for (;;) {
    const isOnline = await refresh().then(() => true, () => false);
    byId("offline").hidden = isOnline;
    if (!isOnline) document.title = "no answer · Swiftwater";
    await new Promise((resume) => {
      window.onhashchange = resume;
      setTimeout(resume, POLL_PAUSE_MS);
    });
  }
}

/** @type {Log | null} */
const embeddedLog = JSON.parse(byId("log").textContent);
if (embeddedLog) {
  window.onhashchange = () => showLog(embeddedLog);
  showLog(embeddedLog);
} else {
  keepRefreshing();
}

// The actor graph. It is a tree with the sink at its root, so each stage is drawn after the branches that feed it.

const STAGE_KINDS = { source: "Source", shuffle: "Shuffle", sink: "Sink", deadLetters: "Dead letters" };

/** @param {Flow} flow */
function graph({ progress, diagnosis }) {
  if (!progress?.stages.length) return aside("The flow has no actors to show.");
  const { stages, batchDuration } = progress;

  /** @type {(index: number) => HTMLElement} */
  const branch = (index) => {
    const inputs = stages[index].inputs.filter((input) => input < index).map(branch);
    const feeders = inputs.length ? [element("div", "inputs", ...inputs), element("span", "arrow")] : [];
    return element("div", "branch", ...feeders, stageBox(stages[index], index === diagnosis.stage, batchDuration));
  };
  const feeding = new Set(stages.flatMap((stage) => stage.inputs));
  const trees = element("div", "trees", ...[...stages.keys()].filter((index) => !feeding.has(index)).map(branch));
  trees.style.setProperty("--columns", String(longestPath(stages)));
  return trees;
}

/** @param {Stage[]} stages */
function longestPath(stages) {
  /** @type {number[]} */
  const lengths = [];
  stages.forEach(({ inputs }) => lengths.push(1 + Math.max(0, ...inputs.map((input) => lengths[input]))));
  return Math.max(...lengths);
}

/**
 * @param {Stage} stage
 * @param {boolean} isBottleneck
 * @param {number} periodMs
 */
function stageBox({ kind, name, byKey, steps, actors }, isBottleneck, periodMs) {
  const label = STAGE_KINDS[kind] + (byKey ? ", by key" : "");
  const flag = isBottleneck ? [element("span", "badge degraded", "bottleneck")] : [];
  const stepLines = steps.map(({ description, load }) => {
    const text = Object.assign(element("code", "", description), { title: description });
    return element("li", "", text, element("span", "muted", percent(load)));
  });
  return element(
    "div",
    isBottleneck ? "stage bottleneck" : "stage",
    element("div", "kind", label, ...flag),
    element("h3", "", name),
    element("div", "actors", ...actors.flatMap((actor) => actorLine(actor, periodMs))),
    element("ul", "steps", ...stepLines),
  );
}

/** @type {(actor: Actor, periodMs: number) => HTMLElement[]} */
function actorLine({ rowsIn, load, backpressure }, periodMs) {
  return [
    bar(["load", load], ["backpressure", backpressure]),
    element("span", "load", percent(load)),
    element("span", "backpressure", percent(backpressure)),
    element("span", "muted", `${rough((rowsIn * 1e3) / periodMs)}/s`),
  ];
}

// The pieces that the page is made of. Strings only ever become text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} content
 */
function element(tag, className, ...content) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...content);
  return made;
}

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Leaves alone the children that are as they should be, so that a reader's selection and scrolling last.
 * @param {HTMLElement} parent
 * @param {Content[]} content
 */
function fill(parent, ...content) {
  const wanted = [...element("div", "", ...content).childNodes];
  const present = [...parent.childNodes];
  present.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    if (index >= present.length) parent.append(node);
    else if (!present[index].isEqualNode(node)) present[index].replaceWith(node);
  });
}

/** @param {Health} health */
const badge = (health) => element("span", `badge ${health}`, health);

/** @param {string} text */
const aside = (text) => element("p", "muted", text);

/**
 * Shows what stands between backticks as code.
 * @param {string} text
 */
function sentence(text) {
  const parts = text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", "", part) : part));
  return element("span", "sentence", ...parts);
}

/** @param {[string, number][]} parts Each with its class and its share of the whole. */
function bar(...parts) {
  const pieces = parts.map(([className, share]) => {
    const piece = element("span", className);
    piece.style.width = percent(share || 0);
    return piece;
  });
  return element("span", "bar", ...pieces);
}

/**
 * @param {string} title
 * @param {Content[]} content
 */
const card = (title, ...content) => element("section", "card", element("h2", "", title), ...content);

/**
 * @param {Record<string, string>} columns Each heading, with the class of its cells.
 * @param {Content[][]} rows
 * @param {string} ifEmpty
 */
function table(columns, rows, ifEmpty) {
  if (rows.length === 0) return aside(ifEmpty);
  const classes = Object.values(columns);
  /** @type {(tag: "th" | "td", cells: Content[]) => HTMLElement} */
  const line = (tag, cells) => element("tr", "", ...cells.map((cell, index) => element(tag, classes[index], cell)));
  const lines = [line("th", Object.keys(columns)), ...rows.map((cells) => line("td", cells))];
  return element("div", "scroll", element("table", "", ...lines));
}

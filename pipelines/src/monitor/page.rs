//! The dashboard as one HTML file. Served, it asks for its figures; standing alone, it carries them.

use std::collections::BTreeMap;

use serde_json::json;
use uuid::Uuid;

use super::board::Board;

const STYLES: &str = concat!(include_str!("page/uplot/uPlot.min.css"), include_str!("page/style.css"));
const CHART_LIBRARY: &str =
    concat!("/*\n", include_str!("page/uplot/LICENSE"), "*/\n", include_str!("page/uplot/uPlot.iife.min.js"));
/// One module, in which each file sees the names of the others.
const SCRIPT: &str = concat!(
    include_str!("page/format.js"),
    include_str!("page/elements.js"),
    include_str!("page/charts.js"),
    include_str!("page/graph.js"),
    include_str!("page/summary.js"),
    include_str!("page/details.js"),
    include_str!("page/main.js"),
);

pub fn live_page() -> String {
    page("'self'", "null")
}

pub fn standalone_page(board: &Board) -> String {
    let histories: BTreeMap<_, _> = board.flows.iter().map(|flow| (&flow.name, &flow.history.points)).collect();
    // In JSON a `<` can only be in a string, where this escape means the same and cannot end the element.
    page("'none'", &json!({ "board": board, "histories": histories }).to_string().replace('<', "\\u003c"))
}

/// The policy is in the page so that it holds for a file too. It lets nothing run but what has the nonce, and lets no
/// string become markup.
fn page(may_connect_to: &str, log: &str) -> String {
    let nonce = Uuid::new_v4().simple();
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src {may_connect_to}; \
         img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    );
    format!(
        include_str!("page/page.html"),
        policy = policy,
        nonce = nonce,
        styles = STYLES,
        log = log,
        chart_library = CHART_LIBRARY,
        script = SCRIPT,
    )
}

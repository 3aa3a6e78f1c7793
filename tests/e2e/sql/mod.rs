//! What stream queries compute. Most of it is data: see `tests/cases/README.md`.

mod case;
mod data;
mod functions;
mod joins;
mod runner;

use futures::{StreamExt, stream};
use swiftwater::datafusion::functions_aggregate::all_default_aggregate_functions;

use self::case::Case;

#[tokio::test(flavor = "multi_thread")]
async fn every_case_agrees_with_the_batch_answer() {
    let wanted = std::env::var("SQL_CASE").unwrap_or_default();
    let cases: Vec<_> = Case::all().into_iter().filter(|case| case.name.contains(&wanted)).collect();
    assert!(!cases.is_empty(), "no case has `{wanted}` in its name");
    let failure = async |case: &Case| runner::check(case).await.err().map(|error| format!("{}: {error:#}", case.name));
    let outcomes: Vec<_> = stream::iter(&cases).map(failure).buffered(4).collect().await;
    let failures: Vec<_> = outcomes.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{} of {} cases failed\n\n{}", failures.len(), cases.len(), failures.join("\n\n"));
}

#[test]
fn every_aggregate_that_datafusion_offers_has_a_case() {
    let queries: String =
        Case::all().into_iter().filter(|case| case.get("refused").is_none()).map(|case| case.sql).collect();
    for function in all_default_aggregate_functions() {
        let mut names = function.aliases().iter().map(String::as_str).chain([function.name()]);
        // `grouping` belongs to grouping sets, which are refused.
        assert!(names.any(|name| name == "grouping" || queries.contains(&format!(" {name}("))), "{}", function.name());
    }
}

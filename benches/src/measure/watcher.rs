//! What an open dashboard and a Prometheus server ask of a pipeline.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::Client;

use crate::report::Verdict;

const PATHS: [&str; 2] = ["/metrics", "/api/flows"];

/// Asks for each path once a second while `test` runs.
pub async fn watched(address: &str, test: impl Future<Output = Result<Verdict>>) -> Result<Verdict> {
    let mut answers = 0;
    let verdict = tokio::select! {
        verdict = test => verdict,
        refusal = watch(address, &mut answers) => refusal,
    }?;
    ensure!(answers >= PATHS.len(), "nothing was read from {address}");
    Ok(verdict)
}

/// Ends only if a request is refused. Having no answer is usual, before the engine listens and after its end.
async fn watch(address: &str, answers: &mut usize) -> Result<Verdict> {
    let client = Client::builder().no_proxy().build()?;
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    loop {
        seconds.tick().await;
        for path in PATHS {
            if let Ok(response) = client.get(format!("http://{address}{path}")).send().await {
                *answers += usize::from(response.error_for_status()?.bytes().await.is_ok());
            }
        }
    }
}

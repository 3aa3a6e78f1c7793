//! `swiftwater status`: asks a running pipeline how its flows are.

use std::io::IsTerminal;
use std::time::Duration;

use futures::future::join_all;
use reqwest::{Client, StatusCode, Url};
use secrecy::ExposeSecret;
use swiftwater_engine::{Error, Result};

use super::copies::{Copies, is_copy};
use super::progress::progress_line;
use super::terminal::{harmless, note, print, try_print};
use crate::monitor::{Board, FlowView, TOKEN_VARIABLE, USUAL_ADDRESS, parse_address, token_from_environment};

const DEADLINE: Duration = Duration::from_secs(5);
const WATCH_PAUSE: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(super) struct StatusFlags {
    /// Where the pipeline listens: a port, HOST:PORT or a URL, or one for each copy of a cluster. A token is taken from
    /// SWIFTWATER_TOKEN
    #[arg(value_name = "ADDRESS", default_value = USUAL_ADDRESS)]
    addresses: Vec<String>,
    /// Go on showing each change, until Ctrl-C
    #[arg(long)]
    watch: bool,
    /// Print all that the pipeline says, as one line of JSON
    #[arg(long)]
    json: bool,
}

impl StatusFlags {
    pub(super) async fn show(self) -> Result<()> {
        let pipeline = self.addresses.iter().map(|address| Remote::at(address)).collect::<Result<Vec<_>>>()?;
        let first = self.text(&pipeline).await?;
        if self.watch { self.keep_showing(first, &pipeline).await } else { print(first) }
    }

    /// Outlasts a pipeline that stops and starts again. Returns once nobody reads.
    async fn keep_showing(&self, first: String, pipeline: &[Remote]) -> Result<()> {
        let start = if std::io::stdout().is_terminal() && !self.json { CLEAR_SCREEN } else { "" };
        let mut shown = Ok(first);
        loop {
            match &shown {
                Ok(text) if !try_print(format!("{start}{text}"))? => return Ok(()),
                Ok(_) => {}
                Err(error) => note(format!("{start}{}", Error::message(error))),
            }
            shown = loop {
                tokio::time::sleep(WATCH_PAUSE).await;
                let next = self.text(pipeline).await;
                if next != shown {
                    break next;
                }
            };
        }
    }

    async fn text(&self, pipeline: &[Remote]) -> Result<String> {
        let answers = join_all(pipeline.iter().map(Remote::ask)).await;
        if answers.iter().all(Result::is_err) {
            Error::all(answers.iter().filter_map(|answer| answer.as_ref().err()).cloned())?;
        }
        if let [Ok(board)] = &answers[..]
            && !is_copy(board)
        {
            return self.text_of_one(board);
        }
        let copies = Copies(pipeline.iter().map(|copy| copy.name.clone()).zip(answers).collect());
        Ok(if self.json {
            copies.json()
        } else {
            copies.lines().into_iter().map(harmless).collect::<Vec<_>>().join("\n")
        })
    }

    fn text_of_one(&self, board: &Board) -> Result<String> {
        if self.json {
            return serde_json::to_string(board).map_err(Error::internal);
        }
        Ok(board.flows.iter().flat_map(lines).map(harmless).collect::<Vec<_>>().join("\n"))
    }
}

fn lines(flow: &FlowView) -> impl Iterator<Item = String> {
    let verdict = format!("{}: {}. {}", flow.name, flow.health_name(), flow.diagnosis.sentence);
    let figures = flow.current().map(progress_line);
    let figures = figures.map(|line| format!("  {}", line.strip_prefix(&format!("{}: ", flow.name)).unwrap_or(&line)));
    std::iter::once(verdict).chain(figures)
}

struct Remote {
    client: Client,
    flows: Url,
    /// Without any password in the URL.
    name: String,
}

impl Remote {
    fn at(address: &str) -> Result<Self> {
        let flows = flows_url(address).ok_or_else(|| {
            Error::invalid("the address is neither a port, HOST:PORT nor a URL")
                .with_help(format!("give the address that the pipeline printed, such as `{USUAL_ADDRESS}`"))
        })?;
        // A proxy for the internet would not find this machine's loopback address, and would see the token.
        let client = Client::builder().no_proxy().timeout(DEADLINE).build().map_err(Error::internal)?;
        Ok(Self { client, name: flows.origin().ascii_serialization(), flows })
    }

    async fn ask(&self) -> Result<Board> {
        let Self { client, flows, name } = self;
        let mut request = client.get(flows.clone());
        if let Some(token) = token_from_environment() {
            request = request.bearer_auth(token.expose_secret());
        }
        let response = request.send().await.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let cause = causes.skip(1).last().map(|cause| format!(": {cause}")).unwrap_or_default();
            Error::unavailable(format!("no pipeline answers at {name}{cause}"))
                .with_help("run the pipeline with `--listen ADDR`, and give `status` the same address")
        })?;
        match response.status() {
            StatusCode::OK => response.json().await.map_err(|_| {
                Error::external(format!("what answers at {name} is not a pipeline of this version of Swiftwater"))
            }),
            StatusCode::UNAUTHORIZED => Err(Error::external(format!("the pipeline at {name} needs its token"))
                .with_help(format!("set `{TOKEN_VARIABLE}` as it is set for the pipeline"))),
            status => Err(Error::external(format!("{name} answered {status}"))),
        }
    }
}

/// A host needs its port or its scheme. Otherwise a mistyped port would be read as an IP address, and get the token.
fn flows_url(address: &str) -> Option<Url> {
    let address = parse_address(address).map_or(address.trim().to_owned(), |address| address.to_string());
    let mut url = if address.contains("://") {
        Url::parse(&address).ok()?
    } else {
        address.split('/').next()?.rsplit_once(':')?.1.parse::<u16>().ok()?;
        Url::parse(&format!("http://{address}")).ok()?
    };
    url.path_segments_mut().ok()?.pop_if_empty().extend(["api", "flows"]);
    url.set_fragment(None);
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_be_copied_from_the_browser() {
        for (address, base) in [
            ("4040", "http://127.0.0.1:4040"),
            ("shop.example:4040/", "http://shop.example:4040"),
            ("http://127.0.0.1:4040/#flow=totals", "http://127.0.0.1:4040"),
            ("https://shop.example/orders/", "https://shop.example/orders"),
        ] {
            assert_eq!(flows_url(address).unwrap().as_str(), format!("{base}/api/flows"));
        }
    }

    #[test]
    fn a_mistyped_port_is_not_taken_for_a_host() {
        for address in ["404040", "4040o", "localhost", "localhost:", "orders.toml", ""] {
            assert_eq!(flows_url(address), None, "{address}");
        }
    }
}

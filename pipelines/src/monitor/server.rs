//! The HTTP server inside a pipeline. Every route only reads.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use secrecy::SecretString;
use serde::Deserialize;
use swiftwater_engine::progress::Listener;
use swiftwater_engine::{Error, Result};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::access::{Access, guard, token_from_environment};
use super::address::parse_address;
use super::board::{FlowView, LiveBoard};
use super::{metrics, page};
use crate::Pipeline;

#[derive(Default)]
pub struct ServerOptions {
    /// Without one, there is no server.
    pub address: Option<String>,
    pub token: Option<SecretString>,
    /// Is told the dashboard's URL.
    pub announce: Option<fn(&str)>,
}

impl ServerOptions {
    pub fn check(&self) -> Result<()> {
        self.settle().map(drop)
    }

    fn settle(&self) -> Result<Option<(SocketAddr, Access)>> {
        let settle = |text| {
            let address = parse_address(text)?;
            Ok((address, Access::new(address, self.token.clone().or_else(token_from_environment))?))
        };
        self.address.as_deref().map(settle).transpose().map_err(|error: Error| error.for_option("listen"))
    }
}

/// Serves until it is closed. Dropping it leaves it running.
#[derive(Clone, Debug)]
pub struct Server {
    pub url: String,
    board: LiveBoard,
    closing: CancellationToken,
    closed: CancellationToken,
}

impl Server {
    pub async fn start(pipeline: &Pipeline) -> Result<Option<Self>> {
        Self::start_showing(pipeline, pipeline.flow_names()).await
    }

    /// It is not ready until `flows` have started. Any other flow is shown from its start on.
    pub async fn start_showing(pipeline: &Pipeline, flows: impl Iterator<Item = &str>) -> Result<Option<Self>> {
        let Some((address, access)) = pipeline.server.settle()? else { return Ok(None) };
        let cannot_listen = |cause| {
            Error::external(format!("cannot listen on {address}: {cause}"))
                .with_help("choose another address; port 0 takes any that is free")
        };
        let socket = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let server = Self {
            url: format!("http://{}", socket.local_addr().map_err(cannot_listen)?),
            board: LiveBoard::new(pipeline.name(), flows, pipeline.report_interval),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        };
        let Self { board, closing, closed, .. } = server.clone();
        let serve = axum::serve(socket, routes(board, access));
        let serve = serve.with_graceful_shutdown(closing.clone().cancelled_owned()).into_future();
        tokio::spawn(async move {
            let _tells_of_the_end = closed.drop_guard();
            // Connections are told to close, but none is waited for.
            closing.run_until_cancelled(serve).await
        });
        pipeline.server.announce.inspect(|announce| announce(&server.url));
        Ok(Some(server))
    }

    pub fn listener(&self) -> Arc<dyn Listener> {
        Arc::new(self.board.clone())
    }

    /// The port is free on return.
    pub async fn close(&self) {
        self.closing.cancel();
        self.closed.cancelled().await;
    }
}

fn routes(board: LiveBoard, access: Access) -> Router {
    Router::new()
        .route("/", get(async || Html(page::live_page())))
        .route("/metrics", get(scrape))
        .route("/api/flows", get(flows))
        .route("/api/progress", get(progress))
        .route("/api/history", get(history))
        .route_layer(from_fn_with_state(access, guard))
        // These tell one word, and an orchestrator's probes cannot keep a token secret.
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .layer(map_response(with_safe_headers))
        .with_state(board)
}

async fn with_safe_headers(response: Response) -> impl IntoResponse {
    let no_frames = (CONTENT_SECURITY_POLICY, "frame-ancestors 'none'");
    ([no_frames, (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")], response)
}

async fn scrape(State(board): State<LiveBoard>) -> Result<impl IntoResponse, StatusCode> {
    let text = metrics::text(board).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
}

async fn flows(State(board): State<LiveBoard>) -> Response {
    Json(&*board.read()).into_response()
}

async fn progress(State(board): State<LiveBoard>) -> Response {
    Json(board.read().flows.iter().flat_map(|flow| &flow.progress).collect::<Vec<_>>()).into_response()
}

#[derive(Deserialize)]
struct Choice {
    flow: String,
}

async fn history(State(board): State<LiveBoard>, Query(choice): Query<Choice>) -> Response {
    match board.read().flows.iter().find(|flow| flow.name == choice.flow) {
        Some(flow) => Json(&flow.history.points).into_response(),
        None => (StatusCode::NOT_FOUND, "There is no such flow.\n").into_response(),
    }
}

async fn liveness(State(board): State<LiveBoard>) -> (StatusCode, &'static str) {
    probe(!board.read().flows.iter().any(FlowView::has_failed_for_good))
}

async fn readiness(State(board): State<LiveBoard>) -> (StatusCode, &'static str) {
    probe(board.read().flows.iter().all(FlowView::is_ready))
}

fn probe(passes: bool) -> (StatusCode, &'static str) {
    if passes { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n") }
}

//! A table whose pages are fetched as its rows are asked for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use swiftwater_engine::{Error, Part, PartitionedTable, Result, Scan};

use super::paging::{Paging, Trail};
use super::rows::{Page, Rows, Sample};
use super::service::{Request, Service, read_bytes, read_method};
use super::signs::refuse_failure;
use crate::Options;
use crate::delta::off_the_runtime;
use crate::formats::parse_schema;
use crate::formats::text::decode_text;

pub struct HttpTable {
    pages: Arc<Pages>,
    schema: SchemaRef,
    refresh_interval: Option<Duration>,
}

struct Pages {
    service: Service,
    request: Request,
    paging: Paging,
    rows: Rows,
}

impl HttpTable {
    pub async fn open(options: &Options) -> Result<Self> {
        let mut options = options.reader();
        let (service, paging, rows) =
            (Service::read(&mut options), Paging::read(&mut options), Rows::read(&mut options));
        let body = options.text("body").map(Bytes::from);
        let method =
            read_method(&mut options, if body.is_some() { &[Method::POST] } else { &[Method::GET, Method::POST] });
        let max_answer_bytes = read_bytes(&mut options, "maxPageBytes").unwrap_or(64 << 20);
        let schema = options.parsed("schema", parse_schema);
        let refresh_interval = options.refresh_interval();
        options.finish()?;
        let service = service.expect("its mistakes have been reported");
        let accepted = if matches!(rows, Rows::Csv(_)) { "text/csv, */*;q=0.1" } else { "application/json, */*;q=0.1" };
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(accepted))]);
        headers.extend(body.as_ref().map(|_| (CONTENT_TYPE, HeaderValue::from_static("application/json"))));
        let (url, body) = (service.url.clone(), body.unwrap_or_default());
        let request = Request { method, url, headers, body, is_write: false, max_answer_bytes };
        let pages = Arc::new(Pages { service, request, paging, rows });
        let schema = match schema {
            Some(schema) => pages.clone().try_schema(schema).await?,
            None => pages.clone().infer_schema().await?,
        };
        Ok(Self { pages, schema, refresh_interval })
    }
}

impl Pages {
    fn all(self: Arc<Self>) -> BoxStream<'static, Result<Page>> {
        stream::try_unfold(self.paging.start(&self.service.url), move |trail| self.clone().next(trail)).boxed()
    }

    async fn next(self: Arc<Self>, mut trail: Trail) -> Result<Option<(Page, Trail)>> {
        let Some(url) = trail.next.take() else { return Ok(None) };
        let name = PathBuf::from(format!("page {} of {}", trail.pages + 1, self.service.name));
        let sent = self.service.send(Request { url, ..self.request.clone() }).await;
        let reply = sent
            .and_then(|sent| sent.map_err(|refusal| refusal.error))
            .map_err(|error| error.context(format!("page {}", trail.pages + 1)))?;
        off_the_runtime(move || {
            let page = Page { text: decode_text(&name, &*reply.answer.body)?, name };
            refuse_failure(&self.service, &self.rows, &page, &reply)?;
            self.paging.advance(&mut trail, &self.service, &self.rows, &page, &reply)?;
            Ok(Some((page, trail)))
        })
        .await
    }

    async fn infer_schema(self: Arc<Self>) -> Result<SchemaRef> {
        let add = |mut sample: Sample, page| {
            let pages = self.clone();
            off_the_runtime(move || pages.rows.sample(page, &mut sample).map(|()| sample))
        };
        let sample = self.clone().all().try_fold(Sample::default(), add).await?;
        off_the_runtime(move || self.rows.infer(&sample)).await
    }

    /// Reads the first page, so that mistakes show before a flow starts.
    async fn try_schema(self: Arc<Self>, schema: SchemaRef) -> Result<SchemaRef> {
        let Some(page) = self.clone().all().try_next().await? else { return Ok(schema) };
        off_the_runtime(move || self.rows.check(&page, &schema).map(|()| schema)).await
    }
}

#[async_trait]
impl PartitionedTable for HttpTable {
    fn describe(&self) -> String {
        format!("HTTP {}", self.pages.service.name)
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn refresh_interval(&self) -> Option<Duration> {
        self.refresh_interval
    }

    async fn parts(&self, scan: &Scan) -> Result<Vec<Part>> {
        let wanted = Arc::new((self.pages.clone(), self.schema.clone(), scan.columns.clone()));
        Ok(vec![Arc::new(move || {
            let (pages, wanted) = (wanted.0.clone().all(), wanted.clone());
            let decode = move |page| {
                let (pages, schema, columns) = (*wanted).clone();
                off_the_runtime(move || pages.rows.decode(&page, &schema, &columns))
            };
            pages.and_then(decode).map_ok(|batches| stream::iter(batches).map(Ok::<_, Error>)).try_flatten().boxed()
        })])
    }
}

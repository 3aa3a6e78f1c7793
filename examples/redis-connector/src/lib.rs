//! The format `redis`: a stream to read or to write from a flow, and a hash to read as a table or to write in a batch.
//! Each row is one JSON object.

mod hash_destination;
mod hash_table;
mod json;
mod key;
mod stream_sink;
mod stream_source;

use std::sync::Arc;

use hash_destination::HashDestination;
use hash_table::HashTable;
use key::Key;
use stream_sink::StreamSink;
use stream_source::StreamSource;
use swiftwater::custom::*;

/// Give this to `Pipeline::register_format` or `cli::main_with`.
pub fn format() -> Format {
    Format::new("redis").source::<Redis>().sink::<Redis>().table::<Redis>().destination::<Redis>().allow(&["key"])
}

/// The same connector for Rust, where it needs no registering.
#[derive(Clone, Debug)]
pub struct Redis(Options);

with_options!(Redis);

impl Redis {
    pub fn new(url: &str, key: &str) -> Self {
        Self(Options::default()).option("url", url).option("key", key)
    }

    /// Reads the options of every role, and those of one with `own`. Every mistake is reported at once.
    fn read<T>(&self, own: impl FnOnce(&mut OptionReader) -> T) -> Result<(Key, T)> {
        let mut options = self.0.reader();
        let (url, password, name) = (options.required("url"), options.text("password"), options.required("key"));
        let own = own(&mut options);
        options.finish()?;
        Ok((Key::new(&url, password, name)?, own))
    }
}

fn columns(schema: &str) -> Result<SchemaRef> {
    parse_schema(schema).map_err(|error| error.for_option("schema"))
}

impl IntoSource for Redis {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        let (key, schema) = self.read(|options| options.required("schema"))?;
        Ok(Arc::new(Simple::new(StreamSource { key, schema: columns(&schema)? })))
    }
}

impl IntoSink for Redis {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        let (key, ()) = self.read(|_| ())?;
        Ok(Arc::new(Simple::new(StreamSink { key })))
    }
}

#[async_trait]
impl IntoTable for Redis {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        let (key, (schema, key_column, refresh_interval)) =
            self.read(|options| (options.required("schema"), options.text("keyColumn"), options.refresh_interval()))?;
        let schema = columns(&schema)?;
        let key_column = key_column.map(|name| json::key_column(&schema, &name)).transpose()?;
        Ok(Arc::new(HashTable { key, schema, key_column, refresh_interval }))
    }
}

impl IntoDestination for Redis {
    fn into_destination(self) -> Result<Arc<dyn Destination>> {
        let (key, key_column) = self.read(|options| options.required("keyColumn"))?;
        Ok(Arc::new(HashDestination { key, key_column }))
    }
}

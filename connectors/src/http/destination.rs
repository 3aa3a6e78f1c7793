//! A batch write. A request cannot be taken back, so the bodies wait in a temporary file until the query has ended.

use std::io;
use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::TryStreamExt;
use swiftwater_engine::{BatchWrite, Destination, Error, Result, RowStream, SaveMode};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::Mutex;

use super::bodies::{Packer, Target};

pub struct HttpDestination(pub Arc<Target>);

struct Write {
    packer: Packer,
    spool: Mutex<Spool>,
}

struct Spool {
    /// It has no name, so it goes away with the process.
    file: File,
    /// Each body's bytes and rows.
    bodies: Vec<(usize, usize)>,
}

impl HttpDestination {
    fn packer(&self, schema: &SchemaRef, mode: SaveMode) -> Result<Packer> {
        if mode != SaveMode::Append {
            let error = Error::invalid("rows can only be appended to a web service");
            return Err(error.with_help("set `mode` to `append`").for_option("mode"));
        }
        Packer::new(self.0.clone(), schema.fields())
    }
}

#[async_trait]
impl Destination for HttpDestination {
    fn describe(&self) -> String {
        self.0.describe()
    }

    async fn check(&self, schema: &SchemaRef, mode: SaveMode) -> Result<()> {
        self.packer(schema, mode).map(drop)
    }

    async fn begin(&self, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Box<dyn BatchWrite>>> {
        let (packer, file) = (self.packer(schema, mode)?, tempfile::tempfile().map_err(unspooled)?.into());
        Ok(Some(Box::new(Write { packer, spool: Mutex::new(Spool { file, bodies: Vec::new() }) })))
    }
}

#[async_trait]
impl BatchWrite for Write {
    async fn write(&self, mut rows: RowStream) -> Result<()> {
        let spool = &mut *self.spool.lock().await;
        while let Some(batch) = rows.try_next().await? {
            let (encoded, mut packed) = (self.packer.encode(&batch)?, 0);
            if let Some((_, reason)) = encoded.refusals.first() {
                return Err(Error::invalid(format!("a row cannot be written: {reason}")));
            }
            while packed < encoded.values.len() {
                let (body, count) =
                    self.packer.pack((packed..encoded.values.len()).map(|row| encoded.values.value(row)));
                spool.file.write_all(&body).await.map_err(unspooled)?;
                spool.bodies.push((body.len(), count));
                packed += count;
            }
        }
        spool.file.flush().await.map_err(unspooled)
    }

    async fn commit(&self) -> Result<()> {
        let (Spool { file, bodies }, mut accepted) = (&mut *self.spool.lock().await, 0);
        file.rewind().await.map_err(unspooled)?;
        for (bytes, rows) in std::mem::take(bodies) {
            let mut body = vec![0; bytes];
            file.read_exact(&mut body).await.map_err(unspooled)?;
            let sent =
                self.packer.target.send(body.into()).await.and_then(|sent| sent.map_err(|refusal| refusal.error));
            sent.map_err(|error| error.context(format!("after {accepted} rows had been accepted")))?;
            accepted += rows;
        }
        Ok(())
    }

    async fn abort(&self) -> Result<()> {
        self.spool.lock().await.file.set_len(0).await.map_err(unspooled)
    }
}

fn unspooled(cause: io::Error) -> Error {
    Error::external(format!("cannot keep the rows in a temporary file: {cause}")).with_help("check `TMPDIR`")
}

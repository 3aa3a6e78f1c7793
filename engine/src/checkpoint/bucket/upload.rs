//! Sends a file of any size to a bucket, with one part of it in memory.

use std::io::{self, Write};

use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};

use super::{Bucket, RUNTIME, in_time};
use crate::checkpoint::backend::Contents;
use crate::{Error, ErrorKind, Result};

/// Some stores want all parts but the last to have the same size.
const PART_BYTES: usize = 16 << 20;
/// The library cannot send one part again, so the whole file is.
const MOST_RETRIES: usize = 2;

struct Upload<'a> {
    bucket: &'a Bucket,
    name: &'a str,
    part: Vec<u8>,
    /// Once the file has proved too large for one request.
    parts: Option<Box<dyn MultipartUpload>>,
}

/// The file appears whole or not at all.
pub fn upload(bucket: &Bucket, name: &str, contents: Contents) -> Result<()> {
    let mut retries = 0..MOST_RETRIES;
    loop {
        let mut upload = Upload { bucket, name, part: Vec::new(), parts: None };
        let written = contents(&mut upload).map_err(|error| error.downcast().unwrap_or_else(Error::unavailable));
        let Err(error) = written.and_then(|()| upload.finish()) else { return Ok(()) };
        let Some(mut parts) = upload.parts else { return Err(error) };
        RUNTIME.block_on(in_time(0, parts.abort())).ok();
        if error.kind() != ErrorKind::Unavailable || retries.next().is_none() {
            return Err(error);
        }
    }
}

impl Upload<'_> {
    fn send_part(&mut self) -> Result<()> {
        let Self { bucket, name, .. } = *self;
        let key = bucket.key_of(name);
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(bucket.call("write", name, || in_time(0, bucket.client.put_multipart(&key)))?),
        };
        let part = PutPayload::from(std::mem::take(&mut self.part));
        let sent = RUNTIME.block_on(in_time(part.content_length() as u64, async { parts.put_part(part).await }));
        sent.map_err(|error| bucket.failed("write", name, error))
    }

    fn finish(&mut self) -> Result<()> {
        let Self { bucket, name, .. } = *self;
        if self.parts.is_some() {
            self.send_part()?;
        }
        let Some(parts) = &mut self.parts else {
            let (key, payload) = (bucket.key_of(name), PutPayload::from(std::mem::take(&mut self.part)));
            let put = || in_time(payload.content_length() as u64, bucket.client.put(&key, payload.clone()));
            return bucket.call("write", name, put).map(drop);
        };
        let completed = RUNTIME.block_on(in_time(PART_BYTES as u64, parts.complete()));
        completed.map(drop).map_err(|error| bucket.failed("write", name, error))
    }
}

impl Write for Upload<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == PART_BYTES && !bytes.is_empty() {
            self.send_part().map_err(io::Error::other)?;
        }
        self.part.write(&bytes[..bytes.len().min(PART_BYTES - self.part.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

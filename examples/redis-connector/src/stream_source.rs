//! Reads a Redis stream from its oldest entry on.

use redis::streams::StreamRangeReply;
use swiftwater::custom::*;

use crate::json::FIELD;
use crate::key::Key;

const PAGE: usize = 1000;

pub struct StreamSource {
    pub key: Key,
    pub schema: SchemaRef,
}

#[async_trait]
impl SimpleSource for StreamSource {
    /// The id of the last entry that was read.
    type Offset = Option<String>;

    fn describe(&self) -> String {
        self.key.to_string()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn initial_offset(&self) -> Result<Self::Offset> {
        self.key.exists_as("stream").await.map(|_| None)
    }

    async fn read(&self, last: &Self::Offset) -> Result<Page<Self::Offset>> {
        let mut range = self.key.command("XRANGE");
        range.arg(last.as_deref().unwrap_or("-")).arg("+").arg("COUNT").arg(PAGE);
        let StreamRangeReply { ids: entries } = self.key.ask(&range).await?;
        let (has_more, next) = (entries.len() == PAGE, entries.last().map(|entry| entry.id.clone()));

        // The range starts with the entry that was read last. While that one is there, no later one has been trimmed.
        let mut entries = entries.into_iter();
        if let Some(last) = last
            && entries.next().is_none_or(|entry| entry.id != *last)
        {
            return Err(Error::external(format!("{} has lost entry {last}, and perhaps unread ones too", self.key))
                .with_help("keep the stream for longer; `--full-refresh` reads what is left"));
        }

        let (mut decoder, mut rejected) = (JsonDecoder::new(self.schema.fields())?, Vec::new());
        for entry in entries {
            let object: Vec<u8> = entry.get(FIELD).unwrap_or_default();
            if let Err(problem) = decoder.push(&object) {
                rejected.push((object, format!("field `{FIELD}` of entry {}: {problem}", entry.id)));
            }
        }
        Ok(Page { rows: RecordBatch::try_new(self.schema.clone(), decoder.finish())?, rejected, next, has_more })
    }
}

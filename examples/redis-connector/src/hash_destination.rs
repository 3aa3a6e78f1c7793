//! Writes a query's rows to a Redis hash. They gather under another key, and one script publishes them all.

use futures::TryStreamExt;
use swiftwater::arrow::array::{Array, AsArray};
use swiftwater::arrow::compute::cast;
use swiftwater::arrow::datatypes::DataType;
use swiftwater::custom::*;

use crate::json::{encode, key_column};
use crate::key::Key;

/// Takes the stage and the target, and the mode. Redis has no empty hashes, so with no rows there is no stage.
const PUBLISH: &str = "
    local stage, target, mode = KEYS[1], KEYS[2], ARGV[1]
    if mode == 'Overwrite' then
        redis.call('DEL', target)
    elseif mode ~= 'Append' and redis.call('EXISTS', target) == 1 then
        return redis.error_reply('ERR it was created during the write')
    end
    local rows = redis.call('HGETALL', stage)
    for i = 1, #rows, 2 do redis.call('HSET', target, rows[i], rows[i + 1]) end
    redis.call('DEL', stage)";

pub struct HashDestination {
    pub key: Key,
    pub key_column: String,
}

#[async_trait]
impl Destination for HashDestination {
    fn describe(&self) -> String {
        self.key.to_string()
    }

    async fn check(&self, schema: &SchemaRef, _: SaveMode) -> Result<()> {
        key_column(schema, &self.key_column)?;
        self.key.exists_as("hash").await.map(drop)
    }

    async fn begin(&self, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Box<dyn BatchWrite>>> {
        let key_column = key_column(schema, &self.key_column)?;
        if self.key.exists_as("hash").await? && !mode.writes_to_existing(&self.key)? {
            return Ok(None);
        }
        let number: u64 = self.key.ask(redis::cmd("INCR").arg("swiftwater:stages")).await?;
        let stage = format!("swiftwater:stage:{number}");
        Ok(Some(Box::new(HashWrite { key: self.key.clone(), stage, key_column, mode })))
    }
}

struct HashWrite {
    key: Key,
    stage: String,
    key_column: usize,
    mode: SaveMode,
}

#[async_trait]
impl BatchWrite for HashWrite {
    async fn write(&self, mut batches: RowStream) -> Result<()> {
        while let Some(rows) = batches.try_next().await? {
            let fields = cast(rows.column(self.key_column), &DataType::Utf8)?;
            if fields.null_count() > 0 {
                return Err(Error::external(format!("{}: a row's key is null", self.key)));
            }
            let mut command = redis::cmd("HSET").arg(&self.stage).take();
            encode(&rows, |row, object| {
                command.arg(fields.as_string::<i32>().value(row)).arg(object);
            })?;
            if rows.num_rows() > 0 {
                self.key.ask::<()>(&command).await?;
            }
        }
        Ok(())
    }

    async fn commit(&self) -> Result<()> {
        let (keys, mode) = ([&self.stage, &self.key.name], format!("{:?}", self.mode));
        self.key.ask(redis::cmd("EVAL").arg(PUBLISH).arg(keys.len()).arg(&keys).arg(mode)).await
    }

    async fn abort(&self) -> Result<()> {
        self.key.ask(redis::cmd("DEL").arg(&self.stage)).await
    }
}

//! A flow's row in the commit table: who may write, and the last epoch that was committed.
//!
//! A transaction updates the row just before it commits, and only if its run still owns it. So locking the row waits
//! out any commit under way, and changing the owner stops all later ones.

use fail::fail_point;
use swiftwater_engine::{AcceptMarker, Error, FlowContext, Marker};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};
use uuid::Uuid;

use crate::postgres::server::{Attempt, Connection};
use crate::postgres::settings::Settings;
use crate::postgres::table::{self, TableName};

const DEFINITION: &str = "pipeline text, flow text, target text, owner uuid NOT NULL, \
    flow_id uuid, run_id uuid, generation bigint, epoch bigint, committed_at timestamptz, \
    PRIMARY KEY (pipeline, flow, target)";
const THIS_ROW: &str = "(pipeline, flow, target) = ($1, $2, $3)";

pub struct CommitRow {
    table: TableName,
    pipeline: String,
    flow: String,
    target: String,
    owner: String,
    flow_id: String,
    is_restart: bool,
}

impl CommitRow {
    pub fn new(settings: &Settings, flow: &FlowContext) -> Self {
        Self {
            table: settings.commit_table.clone(),
            pipeline: flow.pipeline.clone(),
            flow: flow.flow.clone(),
            target: settings.table.to_string(),
            owner: flow.run_id.to_string(),
            flow_id: flow.id.to_string(),
            is_restart: flow.restarts > 0,
        }
    }

    /// Finds whether the commit table can be used or created.
    pub async fn check(connection: &Connection, name: &TableName) -> Attempt<()> {
        let place =
            |error: Error| error.context("exactly-once delivery needs a commit table").for_option("commitTable");
        let checked = async {
            if table::inspect(connection, name).await?.is_none() {
                return table::check_creatable(connection, name).await;
            }
            connection.run(&format!("{} LIMIT 0", select(name))).await
        };
        checked.await.map_err(|mut failure| {
            failure.error = place(failure.error);
            failure
        })
    }

    pub async fn ensure_table(&self, connection: &Connection) -> Attempt<()> {
        table::ensure(connection, &self.table, DEFINITION, None).await.map(drop)
    }

    /// SQL for when the target is created: markers of an earlier table of its name say nothing of this one.
    pub fn forget_target(&self) -> String {
        format!("DELETE FROM {} WHERE target = '{}'", self.table.quoted(), self.target)
    }

    pub async fn take_over(&self, connection: &Connection, accept: AcceptMarker<'_>) -> Attempt<Option<Marker>> {
        let claim = format!(
            "INSERT INTO {} (pipeline, flow, target, owner) VALUES ($1, $2, $3, $4::uuid) \
             ON CONFLICT (pipeline, flow, target) DO UPDATE SET owner = excluded.owner \
             RETURNING flow_id::text, run_id::text, generation, epoch",
            self.table.quoted()
        );
        connection.begin().await?;
        // A restart has owned the row all along, unless a newer run has taken it, which then keeps it.
        let marker = if self.is_restart {
            self.settled_marker(connection).await?
        } else {
            self.follow_renaming(connection).await?;
            self.query(connection, &claim, &[]).await?.as_ref().map(marker).transpose()?.flatten()
        };
        let accepted = accept(marker).await;
        fail_point!("postgres.marker_locked");
        connection.end(if accepted.is_ok() { "COMMIT" } else { "ROLLBACK" }).await?;
        Ok(accepted.map(|()| marker)?)
    }

    /// A checkpoint keeps its row when its flow gets a new name, as one with a `checkpointLocation` can.
    async fn follow_renaming(&self, connection: &Connection) -> Attempt<()> {
        let sql = format!(
            "UPDATE {0} SET flow = $2 WHERE pipeline = $1 AND target = $3 AND flow_id = $5::uuid \
             AND NOT EXISTS (SELECT FROM {0} WHERE {THIS_ROW})",
            self.table.quoted()
        );
        self.query(connection, &sql, &[(&self.flow_id, Type::TEXT)]).await.map(drop)
    }

    /// The committed marker, once no transaction can still change it. Fails if this run has been fenced.
    pub async fn settled_marker(&self, connection: &Connection) -> Attempt<Option<Marker>> {
        let sql = format!("{} WHERE {THIS_ROW} FOR UPDATE", select(&self.table));
        match self.query(connection, &sql, &[]).await? {
            Some(row) if row.try_get::<_, &str>("owner")? == self.owner => marker(&row),
            Some(_) => Err(Error::checkpoint(format!("another run of flow `{}` has taken the table over", self.flow))
                .with_help("run one copy of a flow at a time; this one has stopped, and wrote nothing twice")
                .into()),
            None => Err(self.lost_commits().into()),
        }
    }

    /// Puts `next` into the open transaction, if the table is still as this run left it.
    pub async fn advance(&self, connection: &Connection, previous: Option<Marker>, next: Marker) -> Attempt<()> {
        let sql = format!(
            "UPDATE {} SET flow_id = $5::uuid, generation = $6, epoch = $7, run_id = $9::uuid, \
             committed_at = clock_timestamp() \
             WHERE {THIS_ROW} AND owner = $4::uuid AND epoch IS NOT DISTINCT FROM $8 RETURNING epoch",
            self.table.quoted()
        );
        let more: [(&(dyn ToSql + Sync), _); _] = [
            (&next.flow_id.to_string(), Type::TEXT),
            (&next.generation.cast_signed(), Type::INT8),
            (&next.epoch.cast_signed(), Type::INT8),
            (&previous.map(|marker| marker.epoch.cast_signed()), Type::INT8),
            (&next.run_id.to_string(), Type::TEXT),
        ];
        if self.query(connection, &sql, &more).await?.is_some() {
            return Ok(());
        }
        self.settled_marker(connection).await?;
        Err(self.lost_commits().into())
    }

    fn lost_commits(&self) -> Error {
        Error::checkpoint(format!("{} no longer holds this flow's last commit, so rows may be missing", self.table))
            .with_help("was the database restored, or did it fail over to a replica that lagged?")
    }

    /// `$1` to `$3` are the row's key and `$4` is this run.
    async fn query(
        &self,
        connection: &Connection,
        sql: &str,
        more: &[(&(dyn ToSql + Sync), Type)],
    ) -> Attempt<Option<Row>> {
        let own = [&self.pipeline, &self.flow, &self.target, &self.owner].map(|text| (text as _, Type::TEXT));
        Ok(connection.query(sql, &[&own, more].concat()).await?.pop())
    }
}

fn select(table: &TableName) -> String {
    format!("SELECT owner::text, flow_id::text, run_id::text, generation, epoch FROM {}", table.quoted())
}

fn marker(row: &Row) -> Attempt<Option<Marker>> {
    let Some(flow_id) = row.try_get("flow_id")? else { return Ok(None) };
    let number = |column| row.try_get::<_, i64>(column).map(i64::cast_unsigned);
    let flow_id = Uuid::parse_str(flow_id).map_err(Error::external)?;
    let run_id = Uuid::parse_str(row.try_get("run_id")?).map_err(Error::external)?;
    Ok(Some(Marker { flow_id, run_id, generation: number("generation")?, epoch: number("epoch")? }))
}

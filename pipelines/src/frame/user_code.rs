//! `transform_with_state` and `map_async`: steps that run the user's code on their own types.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, SchemaRef};
use async_trait::async_trait;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use serde::Serialize;
use serde::de::DeserializeOwned;
use swiftwater_engine::{Error, Result, Table};
use swiftwater_operators::async_map::{AsyncMap, AsyncMapPlan};
use swiftwater_operators::handler::{Handler, HandlerPlan, InitialRows, InitialState};
use swiftwater_operators::typed::RowReader;

use super::{Grouped, StaticTable, Stream, Unbounded, refuse_aggregates};
use crate::dialect::Relation;
use crate::planner::{UserCode, UserStep};

impl Grouped<Unbounded> {
    /// Calls `handler` for each row, with the state and timers of the row's key. Gives the rows that it emits.
    pub fn transform_with_state<H: Handler>(self, handler: H) -> Result<Stream> {
        self.transform(handler, None)
    }

    /// The same, but a flow's first run begins by giving the handler each row of `initial`, which must have columns
    /// named as the keys are.
    pub fn transform_with_initial_state<H: InitialState>(self, handler: H, initial: StaticTable) -> Result<Stream> {
        self.transform(handler, Some(InitialRows::new(Arc::new(Collected(initial)))?))
    }

    fn transform<H: Handler>(self, handler: H, initial: Option<InitialRows<H>>) -> Result<Stream> {
        let named_keys = self.frame.scope().list(self.keys)?;
        refuse_aggregates(named_keys.iter().map(|key| &key.expr))?;
        let mut columns = columns_read_by::<H::Input>(&self.frame.relation);
        let mut place = |column: Expr| {
            columns.iter().position(|known| *known == column).unwrap_or_else(|| {
                columns.push(column);
                columns.len() - 1
            })
        };
        let event_time =
            self.frame.relation.schema().columns().into_iter().find(|column| H::EVENT_TIME == Some(&column.name));
        event_time.map(Expr::Column).map(&mut place);
        let keys: Vec<_> = (named_keys.into_iter().enumerate())
            .map(|(number, key)| match key.expr {
                column @ Expr::Column(_) => (key.name, place(column)),
                computed => (key.name, place(computed.alias(format!("_key_{number}")))),
            })
            .collect();

        let key = Some(keys.iter().map(|&(_, column)| column).collect());
        let handler = Arc::new(handler);
        let plan = move |input: &Fields| HandlerPlan::new(handler.clone(), input, &keys, initial.clone());
        self.frame.step(|relation| {
            let input = relation.project(columns, Vec::new())?;
            let output = plan(input.schema().fields())?.output_schema();
            let build = Box::new(move |input: &Fields, identity| Ok(Arc::new(plan(input)?.saved_as(identity)) as _));
            UserStep::plan(input.plan, UserCode { key, event_time: H::EVENT_TIME, build }, output).map(Relation::from)
        })
    }
}

impl Stream {
    /// Makes an async call for each row, many at once, and gives the results in the order of the rows.
    pub fn map_async<In, Out>(self, map: AsyncMap<In, Out>) -> Result<Self>
    where
        In: DeserializeOwned + Send + 'static,
        Out: Serialize + DeserializeOwned + Send + 'static,
    {
        let map = Arc::new(map);
        let plan = move |input: &Fields| {
            AsyncMapPlan::new(map.clone(), input).map_err(|error: Error| error.context("map_async"))
        };
        self.step(|relation| {
            let columns = columns_read_by::<In>(&relation);
            let input = relation.project(columns, Vec::new())?;
            let output = plan(input.schema().fields())?.output_schema();
            let build = Box::new(move |input: &Fields, _| Ok(Arc::new(plan(input)?) as _));
            UserStep::plan(input.plan, UserCode { key: None, event_time: None, build }, output).map(Relation::from)
        })
    }
}

/// Only these are decoded and shuffled. If `T` does not fit, they are all kept, for the message that follows.
fn columns_read_by<T: DeserializeOwned>(relation: &Relation) -> Vec<Expr> {
    let (fields, all) = (relation.schema().fields(), relation.schema().columns());
    let reader =
        RowReader::<T>::new(&fields[..relation.visible_count()].into()).or_else(|_| RowReader::<T>::new(fields));
    let read: Vec<Column> = match reader {
        Ok(reader) => reader.used_columns().map(|index| all[index].clone()).collect(),
        Err(_) => all,
    };
    read.into_iter().map(Expr::Column).collect()
}

/// A batch query as a table.
struct Collected(StaticTable);

#[async_trait]
impl Table for Collected {
    fn describe(&self) -> String {
        "a query".to_owned()
    }

    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    async fn load(&self) -> Result<Vec<RecordBatch>> {
        self.0.clone().collect().await
    }
}

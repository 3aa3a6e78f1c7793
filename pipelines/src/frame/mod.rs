//! Streams and static tables, and the steps that they share.
//!
//! A [`Frame`] is a recipe, not data: each step adds to a logical plan, and checks its names and types at once.

mod batch;
mod distinct;
mod expression;
mod grouped;
mod join;
mod select;
mod user_code;
mod watermark;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Partitioning, Union};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use expression::Scope;
pub use expression::{Expression, col, from_json, to_json};
pub use grouped::Grouped;
pub use join::{Broadcast, JoinOn, JoinWith, broadcast};
use swiftwater_connectors::formats::type_name;
use swiftwater_engine::state::KEY_GROUPS;
use swiftwater_engine::{Error, Result, Source, Table};
pub use watermark::{Span, Watermark};

use crate::dialect::{Relation, Session, explain};
use crate::planner;

/// Rows that keep arriving. A flow writes them to a sink.
pub type Stream = Frame<Unbounded>;

/// Rows that are all there. A stream can be joined with them, and they can be collected or written.
pub type StaticTable = Frame<Bounded>;

#[derive(Clone, Debug)]
pub enum Unbounded {}

#[derive(Clone, Debug)]
pub enum Bounded {}

/// A [`Stream`] or a [`StaticTable`]. Clone it to use it twice.
#[derive(Clone)]
pub struct Frame<Kind> {
    session: Arc<Session>,
    relation: Relation,
    /// Until the first step other than a watermark, so that a view can give it a name.
    origin: Option<Origin>,
    kind: PhantomData<Kind>,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Source(Arc<dyn Source>),
    Table(Arc<dyn Table>),
}

impl Origin {
    /// A source's name also finds its positions in the checkpoint.
    fn scan(&self, name: &str) -> Result<Relation> {
        let (provider, hidden): (Arc<dyn TableProvider>, _) = match self {
            Self::Source(source) => (planner::stream_provider(name, source.clone()), source.hidden_columns()),
            Self::Table(table) => (planner::table_provider(name, table.clone()), 0),
        };
        let scan = LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(provider), None);
        Ok(Relation { plan: scan.and_then(LogicalPlanBuilder::build).map_err(explain)?, hidden })
    }
}

impl<Kind> Frame<Kind> {
    pub(crate) fn new(session: Arc<Session>, relation: impl Into<Relation>) -> Self {
        Self { session, relation: relation.into(), origin: None, kind: PhantomData }
    }

    pub(crate) fn read(session: Arc<Session>, name: &str, origin: Origin) -> Result<Self> {
        let relation = origin.scan(name)?;
        Ok(Self { origin: Some(origin), ..Self::new(session, relation) })
    }

    pub(crate) fn into_view(self, name: &str) -> Result<Relation> {
        let Some(origin) = self.origin else { return Ok(self.relation) };
        let named = origin.scan(name)?;
        let (LogicalPlan::TableScan(named), LogicalPlan::Extension(_)) = (&named.plan, &self.relation.plan) else {
            return Ok(named);
        };
        let renamed = self.relation.plan.transform_up(|mut node| {
            if let LogicalPlan::TableScan(scan) = &mut node {
                scan.source = named.source.clone();
            }
            Ok(Transformed::yes(node))
        });
        Ok(Relation { plan: renamed.data().map_err(explain)?, hidden: self.relation.hidden })
    }

    /// The plan of the rows as they are written or collected.
    pub(crate) fn output_plan(&self) -> Result<LogicalPlan> {
        self.relation.clone().without_hidden()
    }

    /// The columns, without the hidden ones.
    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(&self.relation.schema().fields()[..self.relation.visible_count()]))
    }

    /// Keeps the rows for which `condition` is true.
    pub fn filter(self, condition: impl Into<Expression>) -> Result<Self> {
        let condition = self.scope().condition(condition)?;
        self.step(|relation| relation.then(|plan| plan.filter(condition)))
    }

    /// Adds a column that says whether `condition` is true, and is never NULL.
    pub(crate) fn with_verdict(self, column: &str, condition: Expression) -> Result<Self> {
        if self.schema().index_of(column).is_ok() {
            return Err(Error::invalid(format!("the name `{column}` is needed, and a column has it")));
        }
        let verdict = self.scope().condition(condition)?.is_true();
        self.with_column(column, verdict)
    }

    /// Lets later steps call the columns `name.column`.
    pub fn alias(self, name: &str) -> Result<Self> {
        self.step(|relation| relation.then(|plan| plan.alias(TableReference::bare(name))))
    }

    /// The rows of both, with columns matched by position and named as in `self`. Hidden columns end here.
    pub fn union(self, other: Self) -> Result<Self> {
        let inputs = vec![Arc::new(self.output_plan()?), Arc::new(other.output_plan()?)];
        let union = Union::try_new_with_loose_types(inputs).and_then(TypeCoercionRewriter::coerce_union);
        Ok(Self::new(self.session, union.map_err(explain)?))
    }

    fn scope(&self) -> Scope<'_> {
        Scope { session: &self.session, input: &self.relation }
    }

    fn step(self, change: impl FnOnce(Relation) -> Result<Relation>) -> Result<Self> {
        Ok(Self::new(self.session, change(self.relation)?))
    }
}

impl Stream {
    /// Names the source in plans and checkpoints, as a view would.
    pub fn named(self, name: &str) -> Result<Self> {
        if self.origin.is_none() {
            return Err(Error::invalid("only a source can be named").with_help("put `named` right after `read_stream`"));
        }
        Ok(Self::new(self.session.clone(), self.into_view(name)?))
    }

    /// Deals rows out in turn to `actors` actors, to spread costly steps wider than the source's partitions.
    pub fn repartition(self, actors: usize) -> Result<Self> {
        let scheme = Partitioning::RoundRobinBatch(check_actor_count("repartition", actors)?);
        self.step(|relation| relation.then(|plan| plan.repartition(scheme)))
    }

    /// The same, but rows with equal `keys` go to the same actor.
    pub fn repartition_by(self, actors: usize, keys: impl IntoIterator<Item = impl Into<Expression>>) -> Result<Self> {
        let keys = self.scope().list(keys)?.into_iter().map(|key| key.expr).collect();
        let scheme = Partitioning::Hash(keys, check_actor_count("repartition_by", actors)?);
        self.step(|relation| relation.then(|plan| plan.repartition(scheme)))
    }
}

impl Scope<'_> {
    fn condition(&self, condition: impl Into<Expression>) -> Result<Expr> {
        let condition = self.single(condition)?;
        refuse_aggregates([&condition])?;
        match condition.get_type(self.input.schema()).map_err(explain)? {
            DataType::Boolean | DataType::Null => Ok(condition),
            other => Err(Error::invalid(format!("the condition `{condition}` is {}, not BOOLEAN", type_name(&other)))),
        }
    }
}

fn refuse_aggregates<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Result<()> {
    find_aggregate_exprs(exprs).first().map_or(Ok(()), |aggregate| {
        Err(Error::invalid(format!("`{aggregate}` is an aggregate")).with_help("use it in `group_by(..).agg(..)`"))
    })
}

/// There is work for one actor a key group at most.
pub(crate) fn check_actor_count(setting: &str, actors: usize) -> Result<usize> {
    if (1..=KEY_GROUPS).contains(&actors) {
        return Ok(actors);
    }
    Err(Error::invalid(format!("`{setting}` must be from 1 to {KEY_GROUPS}, not {actors}")).for_option(setting))
}

impl<Kind> fmt::Debug for Frame<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.relation.plan.display_indent())
    }
}

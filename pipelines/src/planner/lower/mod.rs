//! From logical nodes to steps. Each kind of node has a file, and a line in [`Lowering::lower`].

mod aggregate;
mod calls;
mod distinct;
mod expect;
mod filter;
mod join;
mod operands;
mod over;
mod project;
mod refusals;
mod repartition;
mod row_by_row;
mod scan;
mod stream_join;
mod union;
mod unnest;
mod user_step;
mod watermark;
mod window;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
pub use expect::Verdict;
use swiftwater_engine::time::micros;
use swiftwater_engine::{Error, Result};
use swiftwater_operators::functions::compiled_pattern;
use swiftwater_operators::{Unwanted, from_datafusion};

use super::optimize::{Sealed, optimize};
use super::providers::joins_streams;
use super::query::{FlowTerms, OutputMode};
use super::replay::Replay;
use super::stream::{Deletes, Habit, Stream};
use super::user_step::UserStep;
use super::watermark::WatermarkNode;

pub struct Lowering<'a> {
    session: &'a SessionState,
    deletes: Deletes,
    /// Whether a window is to give each row once, when it closes.
    wants_final_rows: bool,
    state_ttl: Option<Duration>,
    pub has_used_state_ttl: bool,
    /// In microseconds, how far apart all the joins so far can have put the event times of one row.
    time_spread: i64,
    /// How often each name of a source or kind of state has been used.
    uses: HashMap<String, usize>,
    pub replay: Replay,
}

impl<'a> Lowering<'a> {
    pub fn new(session: &'a SessionState, terms: FlowTerms, deletes: Deletes) -> Self {
        Self {
            session,
            deletes,
            wants_final_rows: terms.mode == OutputMode::Append,
            state_ttl: terms.state_ttl,
            has_used_state_ttl: false,
            time_spread: 0,
            uses: HashMap::new(),
            replay: Replay::default(),
        }
    }

    /// For a whole query, and for the input of a stateful node.
    pub fn optimize_and_lower(&mut self, plan: LogicalPlan) -> Result<Stream> {
        refusals::check_subqueries(&plan)?;
        self.lower(&optimize(self.session, plan, self.deletes).map_err(from_datafusion)?)
    }

    /// `node` reads a stream.
    fn lower(&mut self, node: &LogicalPlan) -> Result<Stream> {
        let wanted = node.schema();
        match Sealed::inside(node).unwrap_or(node) {
            LogicalPlan::TableScan(node) => scan::lower(self, node),
            LogicalPlan::SubqueryAlias(node) => self.lower(&node.input),
            LogicalPlan::Projection(node) => project::lower(self, node),
            LogicalPlan::Filter(node) => filter::lower(self, node),
            LogicalPlan::Unnest(node) => unnest::lower(self, node),
            LogicalPlan::Join(node) if joins_streams(node) => stream_join::lower(self, node, wanted),
            LogicalPlan::Join(node) => join::lower(self, node),
            LogicalPlan::Aggregate(node) => aggregate::lower(self, node),
            LogicalPlan::Window(node) => over::lower(self, node, wanted),
            LogicalPlan::Distinct(node) => distinct::lower(self, node, wanted),
            LogicalPlan::Union(node) => union::lower(self, node),
            LogicalPlan::Repartition(node) => repartition::lower(self, node),
            other if let Some(node) = UserStep::of(other) => user_step::lower(self, node),
            other if let Some(node) = WatermarkNode::of(other) => watermark::lower(self, node, wanted),
            other => Err(refusals::of_node(other)),
        }
    }

    fn compile(&mut self, expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        refusals::check_expression(expr)?;
        self.replay.note_functions(expr);
        let compile = |part| Ok(compiled_pattern(&part, schema).map_or(Transformed::no(part), Transformed::yes));
        let expr = expr.clone().transform_up(compile).map_err(from_datafusion)?.data;
        create_physical_expr(&expr, schema, self.session.execution_props(), &PhysicalPlanningContext::default())
            .map_err(from_datafusion)
    }

    /// What becomes of a row that fails a condition of this habit.
    fn unwanted(&mut self, stream: &Stream, condition: Habit) -> Result<Unwanted> {
        self.replay.groups_leave |= stream.updates.is_some();
        match self.deletes {
            _ if stream.updates.is_none() => Ok(Unwanted::Drop),
            Deletes::Nothing => Ok(Unwanted::Drop),
            Deletes::Groups if condition.per_match => Err(Error::invalid(
                "this condition tests each row that a join or unnest makes of an aggregate, but the sink's key does \
                 not tell those rows apart, so one that fails would delete one that passes",
            )
            .with_help("add a column of the joined rows to the key, or put the condition in the ON of the join")),
            Deletes::Groups | Deletes::Matches => Ok(Unwanted::Delete),
        }
    }

    /// In microseconds.
    fn use_state_ttl(&mut self) -> Option<i64> {
        let ttl = self.state_ttl?;
        self.has_used_state_ttl = true;
        self.replay.doubt("`stateTtl` forgets groups by the clock".to_owned());
        Some(micros(ttl))
    }

    /// A stateful step asks once its input has been lowered.
    fn state_name(&mut self, kind: &str) -> String {
        format!("{kind}-{}", self.next_use(kind))
    }

    /// Counts from 1, in the order of the query's text.
    fn next_use(&mut self, name: &str) -> usize {
        *self.uses.entry(name.to_owned()).and_modify(|uses| *uses += 1).or_insert(1)
    }
}

/// Where `expr` is among `exprs`, once it has been added if it was missing.
fn place(exprs: &mut Vec<Expr>, expr: &Expr) -> usize {
    exprs.iter().position(|known| known == expr).unwrap_or_else(|| {
        exprs.push(expr.clone());
        exprs.len() - 1
    })
}

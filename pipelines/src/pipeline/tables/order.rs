//! Which tables each flow reads, and so the order of the flows.

use swiftwater_engine::{Error, Result};

use super::Kind;
use crate::pipeline::{Flow, Pipeline};
use crate::planner::{Input, Rows};

/// One flow's use of one of the pipeline's tables.
pub(super) struct Reading<'a> {
    pub table: &'a str,
    /// The flow looks rows up in it, and does not follow its changes.
    pub is_lookup: bool,
}

impl Pipeline {
    pub(super) fn readings(&self, flow: &Flow) -> Result<Vec<Reading<'_>>> {
        let mut readings = Vec::new();
        if let Some(Kind::Recomputed(inputs)) = self.tables.get(&flow.target).map(|table| &table.kind) {
            readings.extend(inputs.iter().map(|table| Reading { table, is_lookup: false }));
        }
        for Input { rows, .. } in Input::all_in(&flow.stream.output_plan()?) {
            let table = self.tables.iter().find(|(_, table)| table.gives(&rows));
            readings.extend(table.map(|(table, _)| Reading { table, is_lookup: matches!(rows, Rows::Table(_)) }));
        }
        Ok(readings)
    }

    /// For each flow, the places of those that write a table which it reads.
    pub(super) fn feeders(&self) -> Result<Vec<Vec<usize>>> {
        let of = |flow| -> Result<Vec<usize>> {
            let readings = self.readings(flow)?;
            let feeds = |other: &usize| readings.iter().any(|reading| reading.table == self.flows[*other].target);
            Ok((0..self.flows.len()).filter(feeds).collect())
        };
        self.flows.iter().map(of).collect()
    }

    /// The places of the flows, each after its feeders.
    pub(in crate::pipeline) fn flow_order(&self) -> Result<Vec<usize>> {
        in_order(&self.feeders()?).map_err(|cycle| {
            self.flows[cycle[0]].blame(cycle_error(cycle.iter().map(|&flow| self.flows[flow].target.as_str())))
        })
    }
}

/// The places in `needs`, each after those that it needs and otherwise as they are. Or else a cycle, in which each
/// needs the next.
pub fn in_order(needs: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let (mut order, mut is_placed) = (Vec::new(), vec![false; needs.len()]);
    for first in 0..needs.len() {
        let mut path = Vec::from_iter((!is_placed[first]).then_some(first));
        while let Some(&last) = path.last() {
            let Some(&next) = needs[last].iter().find(|&&needed| !is_placed[needed]) else {
                is_placed[last] = true;
                order.extend(path.pop());
                continue;
            };
            if let Some(start) = path.iter().position(|&earlier| earlier == next) {
                return Err(path.split_off(start));
            }
            path.push(next);
        }
    }
    Ok(order)
}

pub fn cycle_error<'a>(names: impl IntoIterator<Item = &'a str>) -> Error {
    let mut names: Vec<_> = names.into_iter().collect();
    names.rotate_left(1);
    let (first, others) = (names.last().copied().unwrap_or_default(), names.join("`, which reads `"));
    Error::invalid(format!("there is a cycle: `{first}` reads `{others}`"))
        .with_help("no table or view can be made from its own rows")
}

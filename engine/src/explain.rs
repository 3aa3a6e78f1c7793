//! A flow's plan as text: one block for each stage, in the order that rows pass them.

use crate::secrets::mask;
use crate::time::{EventTime, format_duration};
use crate::{Dataflow, Delivery, Routing, Stage, StageInput};

impl Dataflow {
    pub fn explain(&self) -> String {
        let interval = format_duration(self.checkpoint_interval());
        let mut lines = vec![format!("flow {}: {}, checkpoint every {interval}", self.name, self.trigger)];
        let last = Plan { flow: self, lines: &mut lines, stages: 0 }.add(&self.stage);
        let delivery = match self.sink.terms().delivery {
            Delivery::AtLeastOnce => "at least once",
            Delivery::ExactlyOnce => "exactly once",
        };
        let writers = actors(self.writer_count(last.actors));
        lines.push(format!("  sink, {writers}, from stage {} {}", last.number, self.routing.describe()));
        lines.push(format!("    write {}, {delivery}", self.sink.describe()));
        lines.extend(
            self.dead_letters.iter().map(|sink| format!("  dead letters, 1 actor\n    write {}", sink.describe())),
        );
        mask(lines.join("\n"))
    }
}

struct Plan<'a> {
    flow: &'a Dataflow,
    lines: &'a mut Vec<String>,
    stages: usize,
}

struct Added {
    number: usize,
    actors: usize,
}

impl Plan<'_> {
    fn add(&mut self, stage: &Stage) -> Added {
        let (count, input) = match &stage.input {
            StageInput::Source { name, source, columns } => {
                let schema = source.schema();
                let names: Vec<_> = columns.iter().map(|&column| schema.field(column).name().as_str()).collect();
                (self.flow.parallelism, format!("\n    read {name} [{}] from {}", names.join(", "), source.describe()))
            }
            StageInput::Shuffle { stages, routing, actors, .. } => {
                let inputs: Vec<_> = stages.iter().map(|stage| self.add(stage)).collect();
                let widest = inputs.iter().map(|input| input.actors).max().unwrap_or(1);
                let numbers: Vec<_> = inputs.iter().map(|input| input.number.to_string()).collect();
                let count = routing.receiver_count(widest, actors.unwrap_or(self.flow.parallelism));
                (count, format!(", from stage {} {}", numbers.join(" and "), routing.describe()))
            }
        };
        self.stages += 1;
        self.lines.push(format!("  stage {}, {}{input}", self.stages, actors(count)));
        let mut steps: Vec<_> = stage.operators.iter().map(|operator| operator.describe()).collect();
        if let Some(EventTime { after_operators, delay, .. }) = stage.event_time {
            steps.insert(after_operators, format!("watermark {} behind each partition", format_duration(delay)));
        }
        self.lines.extend(steps.iter().map(|step| format!("    {step}")));
        Added { number: self.stages, actors: count }
    }
}

impl Routing {
    fn describe(&self) -> &'static str {
        match self {
            Routing::Forward => "directly",
            Routing::ByKey(_) => "shuffled by key",
            Routing::RoundRobin => "in turn",
        }
    }
}

/// A source with few partitions has fewer.
fn actors(count: usize) -> String {
    if count == 1 { "1 actor".to_owned() } else { format!("up to {count} actors") }
}

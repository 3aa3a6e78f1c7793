//! All of a flow's actors, by stage: whom to ask for a report, and whom to halt.

use actix::{Addr, Recipient};
use futures::future::join_all;

use crate::actors::worker::{EndPeriod, Halt, Measure, Task, Worker};
use crate::progress::{StageProgress, Tally};

/// Dropping it halts the actors.
#[derive(Default)]
pub struct Roster {
    stages: Vec<StageProgress>,
    members: Vec<Member>,
}

struct Member {
    stage: usize,
    measure: Recipient<Measure>,
    end_period: Recipient<EndPeriod>,
    halt: Recipient<Halt>,
}

impl Roster {
    /// `outline` gets the stage's number, which counts from 1. Returns its place, which counts from 0.
    pub fn add_stage(&mut self, outline: impl FnOnce(usize) -> StageProgress) -> usize {
        self.stages.push(outline(self.stages.len() + 1));
        self.stages.len() - 1
    }

    pub fn add_actor<T: Task>(&mut self, stage: usize, actor: &Addr<Worker<T>>) {
        let (measure, end_period) = (actor.clone().recipient(), actor.clone().recipient());
        self.members.push(Member { stage, measure, end_period, halt: actor.clone().recipient() });
    }

    /// How the actors stand before their first period.
    pub async fn first_tally(&self) -> Tally {
        let answers = join_all(self.members.iter().map(|member| member.measure.send(Measure))).await;
        Tally::of(answers.into_iter().flatten().collect())
    }

    pub async fn tally_since(&self, before: &Tally) -> Tally {
        let answers = join_all(self.members.iter().map(|member| member.end_period.send(EndPeriod))).await;
        let actors = self.members.iter().zip(answers).filter_map(|(member, answer)| Some((member.stage, answer.ok()?)));
        before.followed_by(self.stages.clone(), actors.collect())
    }
}

impl Drop for Roster {
    fn drop(&mut self) {
        self.members.iter().for_each(|member| member.halt.do_send(Halt));
    }
}

//! Deals faults to the lanes from a seed.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::fault::{Fault, Request};
use super::lane::Link;
use super::setup::SETUPS;
use super::steps::STEPS;

/// The lanes take their faults side by side. Then the [`SERVER_FAULTS`] strike them all.
pub type Round = [Vec<Fault>; SETUPS.len()];

pub const SERVER_FAULTS: [ServerFault; 3] =
    [ServerFault::KillBroker, ServerFault::CrashDatabase, ServerFault::ShutDownDatabase];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ServerFault {
    KillBroker,
    CrashDatabase,
    ShutDownDatabase,
}

/// At least `count` faults. The first round has each kind once.
pub fn deal(seed: u64, count: usize) -> Vec<Round> {
    let (mut random, mut rounds, mut dealt) = (StdRng::seed_from_u64(seed), Vec::new(), 0);
    while dealt < count.max(1) {
        let copies = |(fault, copies)| vec![fault; if rounds.is_empty() { 1 } else { copies }];
        let mut deck: Vec<_> = kinds().flat_map(copies).collect();
        deck.shuffle(&mut random);
        deck.truncate(if rounds.is_empty() { usize::MAX } else { count - dealt });
        dealt += deck.len();
        let mut lanes = share_out(deck);
        lanes.iter_mut().for_each(|faults| faults.shuffle(&mut random));
        rounds.push(lanes);
    }
    rounds
}

/// Each kind of fault, and how often it comes in a later round.
fn kinds() -> impl Iterator<Item = (Fault, usize)> {
    use Request::*;
    let single = [
        (Fault::Kill, 24),
        (Fault::KillDuringRecovery, 10),
        (Fault::KillPastTransactionTimeout, 1),
        (Fault::PausePastTransactionTimeout, 1),
        (Fault::SilencePastTimeout, 2),
        (Fault::StoreOutage, 1),
        (Fault::FillDisk, 16),
    ];
    let links =
        [Link::Kafka, Link::Postgres, Link::Store].map(|link| [(Fault::Cut(link), 14), (Fault::Stall(link), 10)]);
    let requests = [KafkaProduce, KafkaCommit, PostgresWrite, PostgresCommit, ManifestPut];
    let steps = STEPS.map(|step| [(Fault::KillAt(step), 3), (Fault::PauseAt(step), 1)]);
    (single.into_iter().chain(links.into_iter().chain(steps).flatten()))
        .chain(requests.map(|request| (Fault::LoseReply(request), 8)))
        .filter(|&(fault, _)| lanes_for(fault).next().is_some())
}

/// The faults with the least choice go first, and each to the lane that has the least to do so far.
fn share_out(mut deck: Vec<Fault>) -> Round {
    let mut lanes = SETUPS.map(|_| Vec::new());
    deck.sort_by_key(|&fault| lanes_for(fault).count());
    for fault in deck {
        let load = |&lane: &usize| lanes[lane].iter().copied().map(slowness).sum::<u32>();
        let lane = lanes_for(fault).min_by_key(load).expect("a lane that it can strike");
        lanes[lane].push(fault);
    }
    lanes
}

/// Roughly how long a fault takes beside others.
fn slowness(fault: Fault) -> u32 {
    match fault {
        Fault::KillPastTransactionTimeout | Fault::PausePastTransactionTimeout => 7,
        Fault::SilencePastTimeout | Fault::StoreOutage => 5,
        Fault::PauseAt(_) => 3,
        _ => 1,
    }
}

fn lanes_for(fault: Fault) -> impl Iterator<Item = usize> {
    (0..SETUPS.len()).filter(move |&lane| fault.can_strike(SETUPS[lane]))
}

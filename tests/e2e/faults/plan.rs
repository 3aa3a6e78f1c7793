//! Deals faults to the lanes from a seed.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::fault::{Fault, Request};
use super::lane::Link;
use super::setup::{Needs, SETUPS, Setup};
use super::steps::{CLAIMED, PENDING, STEPS};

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

/// Whole rounds of at least `count` faults in all, or with no count, one short round.
pub fn deal(seed: u64, count: Option<usize>) -> Vec<Round> {
    let mut random = StdRng::seed_from_u64(seed);
    let copies = |(fault, copies)| vec![fault; if count.is_some() { copies } else { is_in_short_round(fault).into() }];
    let mut deck: Vec<_> = kinds().flat_map(copies).collect();
    let rounds = count.map_or(1, |count| count.div_ceil(deck.len()));
    let round = |_| {
        deck.shuffle(&mut random);
        let mut lanes = share_out(deck.clone());
        lanes.iter_mut().for_each(|faults| faults.shuffle(&mut random));
        lanes
    };
    (0..rounds).map(round).collect()
}

/// Pauses are slow, and `kafka_commits` has the faults that wait for a transaction to run out.
fn is_in_short_round(fault: Fault) -> bool {
    match fault {
        Fault::PauseAt(step) => [CLAIMED, PENDING].contains(&step),
        Fault::KillPastTransactionTimeout | Fault::PausePastTransactionTimeout => false,
        _ => true,
    }
}

/// Each kind of fault, and how often it comes in a round. The quicker it is, the more often.
fn kinds() -> impl Iterator<Item = (Fault, usize)> {
    use Request::*;
    let single = [
        (Fault::Kill, 24),
        (Fault::KillDuringRecovery, 24),
        (Fault::KillPastTransactionTimeout, 1),
        (Fault::PausePastTransactionTimeout, 1),
        (Fault::SilencePastTimeout, 1),
        (Fault::StoreOutage, 1),
        (Fault::FillDisk, 10),
    ];
    let links =
        [Link::Kafka, Link::Postgres, Link::Store].map(|link| [(Fault::Cut(link), 10), (Fault::Stall(link), 10)]);
    let requests = [KafkaProduce, KafkaCommit, PostgresWrite, PostgresCommit, ManifestPut];
    let steps = STEPS.map(|step| [(Fault::KillAt(step), 3), (Fault::PauseAt(step), 1)]);
    (single.into_iter().chain(links.into_iter().chain(steps).flatten()))
        .chain(requests.map(|request| (Fault::LoseReply(request), 7)))
        .filter(|&(fault, _)| lanes_for(fault).next().is_some())
}

/// The faults with the least choice go first, and each to the lane that would be done with it soonest.
fn share_out(mut deck: Vec<Fault>) -> Round {
    let mut lanes = SETUPS.map(|_| Vec::new());
    deck.sort_by_key(|&fault| lanes_for(fault).count());
    for fault in deck {
        let load =
            |&lane: &usize| lanes[lane].iter().chain([&fault]).map(|&fault| slowness(fault, SETUPS[lane])).sum::<u32>();
        let lane = lanes_for(fault).min_by_key(load).expect("a lane that it can strike");
        lanes[lane].push(fault);
    }
    lanes
}

/// Roughly how many seconds a fault takes on a busy machine.
fn slowness(fault: Fault, setup: Setup) -> u32 {
    match fault {
        Fault::KillPastTransactionTimeout | Fault::PausePastTransactionTimeout => 12,
        Fault::PauseAt(_) if setup.has(Needs::KafkaTransactions) => 12,
        Fault::PauseAt(_) | Fault::SilencePastTimeout | Fault::StoreOutage => 5,
        Fault::KillAt(step) if !step.is_at_start => 3,
        Fault::KillAt(_) | Fault::KillDuringRecovery => 1,
        _ => 2,
    }
}

fn lanes_for(fault: Fault) -> impl Iterator<Item = usize> {
    (0..SETUPS.len()).filter(move |&lane| fault.can_strike(SETUPS[lane]))
}

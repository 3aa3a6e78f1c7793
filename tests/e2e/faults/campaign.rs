//! Carries a plan out on servers of its own, and prints what struck and what the checker found.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::future::join_all;
use swiftwater_tests::{KafkaServer, PostgresServer};

use super::fault::Fault;
use super::input::Feed;
use super::lane::Lane;
use super::plan::{SERVER_FAULTS, ServerFault, deal};
use super::setup::SETUPS;

pub async fn run(seed: u64, count: Option<usize>) {
    let kafka =
        KafkaServer::builder().separate_controller().proxies(SETUPS.len()).setting("num.network.threads", 1).start();
    let (mut kafka, mut postgres) = tokio::join!(kafka, PostgresServer::start());
    let (feed, started) = (Feed::start(&kafka, seed).await, Instant::now());
    let lanes = (seed..).zip(SETUPS).zip(kafka.proxies());
    let lanes = lanes.map(|((seed, setup), proxy)| Lane::new(setup, seed, &feed, Some(proxy.clone()), &postgres));
    let mut lanes = join_all(lanes).await;

    let mut struck = BTreeMap::<String, usize>::new();
    for faults in deal(seed, count) {
        let strikes = lanes.iter_mut().zip(&faults).map(async |(lane, faults)| {
            for fault in faults {
                println!("{:6.1} s: {fault:?} on {:?}", started.elapsed().as_secs_f32(), lane.setup);
                fault.strike(lane).await;
            }
            // The lanes that are not done yet need the CPU.
            lane.extra_kills += usize::from(lane.kill().await);
        });
        join_all(strikes).await;
        join_all(lanes.iter_mut().map(Lane::await_checkpoint)).await;
        for fault in SERVER_FAULTS {
            println!("{:6.1} s: {fault:?}", started.elapsed().as_secs_f32());
            strike_server(fault, &mut kafka, &mut postgres).await;
            join_all(lanes.iter_mut().map(Lane::await_checkpoint)).await;
        }
        let names = faults.iter().flatten().map(|fault| format!("{fault:?}"));
        names
            .chain(SERVER_FAULTS.map(|fault| format!("{fault:?}")))
            .for_each(|name| *struck.entry(name).or_default() += 1);
    }
    *struck.entry(format!("{:?}", Fault::Kill)).or_default() +=
        lanes.iter().map(|lane| lane.extra_kills).sum::<usize>();

    let input = feed.finish().await;
    let verdicts = join_all(lanes.into_iter().map(|lane| lane.judge(&input))).await;
    struck.iter().for_each(|(name, count)| println!("{count:5} {name}"));
    let (faults, seconds) = (struck.values().sum::<usize>(), started.elapsed().as_secs());
    println!("{faults:5} faults from seed {seed}, on {} messages, in {seconds} s", input.len());
    SETUPS.iter().zip(&verdicts).for_each(|(setup, verdict)| println!("{setup:?}: {verdict}"));
    assert!(verdicts.iter().all(|verdict| verdict.is_clean()));
}

/// Every lane is running and has rows on their way.
async fn strike_server(fault: ServerFault, kafka: &mut KafkaServer, postgres: &mut PostgresServer) {
    match fault {
        ServerFault::KillBroker => kafka.restart().await,
        ServerFault::CrashDatabase => {
            postgres.stop();
            postgres.restart().await;
        }
        ServerFault::ShutDownDatabase => postgres.restart().await,
    }
}

//! A checkpoint's way into a cluster, and the topics that go with it.

use rdkafka::consumer::{BaseConsumer, Consumer};
use swiftwater_tests::{PATIENCE, Process, Signal, eventually, kafka};

use super::shop::{COPY, Shop, TOTALS, WINDOWS};
use crate::cli::{assert_has, failure};

async fn own_topics(shop: &Shop) -> Vec<String> {
    let client: BaseConsumer = kafka().await.config().create().unwrap();
    let metadata = client.fetch_metadata(None, PATIENCE).unwrap();
    let mut names: Vec<_> = metadata.topics().iter().map(|topic| topic.name().to_owned()).collect();
    names.retain(|name| name.starts_with(&format!("_swiftwater-{}-", shop.name)));
    names.sort();
    names
}

#[tokio::test]
async fn the_checkpoint_of_one_process_goes_on_in_a_shared_folder_even_past_a_paused_copy() {
    let shop = Shop::new(&[TOTALS, WINDOWS, COPY], 2).await;
    shop.pay().await;
    shop.pay().await;
    Process::run(&mut shop.command("run", &["--available-now"])).await;

    let [mut paused, mut other] = [(); 2].map(|()| shop.start(&[]));
    shop.is_shared_by(&mut [&mut paused, &mut other], 2).await;
    shop.pay().await;
    shop.is_exact().await;
    paused.process.signal(Signal::SIGSTOP);
    shop.pay().await;
    shop.is_shared_by(&mut [&mut other], 2).await;
    shop.is_exact().await;
    other.stop().await;

    assert_has(&failure(&mut shop.command("run", &[])).await, "has been taken into a cluster");
    let listing = Process::run(&mut shop.command("state", &["--flow", "totals"])).await;
    for line in ["partition 0: next offset 200", "partition 1: next offset 200", "50 keys", "50 rows"] {
        assert_has(&listing, line);
    }
    assert!(!listing.contains("shuffle"), "{listing}");
    assert_has(&failure(&mut shop.command("check", &["--cluster", "--shares", "5"])).await, "has 2 shares, not 5");
    let file = std::fs::read_to_string(shop.folder.path().join("p.toml")).unwrap();
    shop.folder.write("p.toml", file.replace("sum(id)", "sum(id % 7)"));
    assert_has(&failure(&mut shop.command("run", &["--cluster"])).await, "does not fit: it has `part 1 reads payments");
}

#[tokio::test]
async fn topics_are_created_trimmed_and_replaced_and_belong_to_one_checkpoint() {
    let (shop, kafka) = (Shop::new(&[TOTALS], 1).await, kafka().await);
    let mut copy = shop.start(&[]);
    shop.is_shared_by(&mut [&mut copy], 1).await;
    let topics = own_topics(&shop).await;
    let [_, shuffle] = &topics[..] else { panic!("{topics:?}") };
    let client: BaseConsumer = kafka.config().create().unwrap();
    let is_trimmed = async || client.fetch_watermarks(shuffle, 0, PATIENCE).unwrap().0 > 0;
    shop.under_load(eventually("a trim", is_trimmed)).await;

    let elsewhere = failure(shop.command("run", &["--cluster"]).env("STORAGE", "elsewhere")).await;
    assert_has(&elsewhere, "other copies are running it from another checkpoint");
    assert_has(&failure(shop.command("check", &["--cluster"]).env("STORAGE", "elsewhere")).await, "another checkpoint");
    for refresh in [&["--cluster", "--full-refresh"][..], &["--full-refresh"]] {
        assert_has(&failure(&mut shop.command("run", refresh)).await, "still running it");
    }
    let wider = format!("{},{}", shop.input, shop.output);
    let refusal = failure(shop.command("run", &["--cluster"]).env("INPUT", wider)).await;
    assert_has(&refusal, &format!("it has `payments is topic {}`", shop.input));
    shop.is_exact().await;
    copy.stop().await;

    shop.database.execute("TRUNCATE totals").await;
    shop.folder.write("checkpoints/totals/tasks/2-0/manifest-000000999999.json", "damaged");
    let mut fresh = shop.start(&["--full-refresh", "--shares", "2"]);
    shop.is_shared_by(&mut [&mut fresh], 2).await;
    shop.is_exact().await;
    let now = own_topics(&shop).await;
    assert!(now.len() == 2 && now.iter().all(|topic| !topics.contains(topic)), "{now:?}");
    fresh.stop().await;

    kafka.delete_topic(&now[1]).await;
    assert_has(&failure(&mut shop.command("check", &["--cluster"])).await, &format!("`{}` has been deleted", now[1]));
    kafka.create_topic(&now[1], 2, &[]).await;
    assert_has(&failure(&mut shop.command("run", &["--cluster"])).await, "created anew, so rows may be lost");

    Process::run(&mut shop.command("run", &["--full-refresh", "--available-now"])).await;
    eventually("the topics to go", async || own_topics(&shop).await.is_empty()).await;
}

#[tokio::test]
async fn the_empty_topic_of_shares_may_be_deleted_or_widened_and_a_copy_that_stops_leaves_its_group() {
    let (shop, kafka) = (Shop::new(&[TOTALS], 1).await, kafka().await);
    let mut copy = shop.start(&[]);
    shop.pay().await;
    shop.is_exact().await;
    let shares = own_topics(&shop).await.remove(0);
    kafka.delete_topic(&shares).await;
    copy.process.wait_for_output(&format!("`{shares}` has been deleted")).await;
    drop(copy);

    let copy = shop.start(&[]);
    shop.pay().await;
    shop.is_exact().await;
    copy.stop().await;
    let client: BaseConsumer = kafka.config().create().unwrap();
    assert_eq!(client.fetch_group_list(Some(&shares), PATIENCE).unwrap().groups()[0].state(), "Empty");

    kafka.grow(&shares, 3).await;
    let mut copy = shop.start(&[]);
    shop.pay().await;
    shop.is_exact().await;
    shop.is_shared_by(&mut [&mut copy], 1).await;
    copy.stop().await;
}

#[tokio::test]
async fn a_copy_that_waits_for_a_single_process_to_end_stops_when_asked() {
    let shop = Shop::new(&[TOTALS], 1).await;
    let _single = Process::spawn(&mut shop.command("run", &[]));
    shop.pay().await;
    shop.is_exact().await;
    let mut copy = shop.start(&[]);
    copy.process.wait_for_output("trying again").await;
    copy.stop().await;
}

#[tokio::test]
async fn a_task_whose_checkpoint_was_deleted_does_not_start_over() {
    let shop = Shop::new(&[TOTALS], 1).await;
    let copy = shop.start(&[]);
    shop.pay().await;
    shop.is_exact().await;
    copy.stop().await;

    std::fs::remove_dir_all(shop.folder.path().join("checkpoints/totals/tasks/1-0")).unwrap();
    assert_has(&failure(&mut shop.command("run", &["--cluster"])).await, "tasks/1-0 is gone");
    assert_has(&failure(&mut shop.command("state", &[])).await, "tasks/1-0 is gone");

    shop.database.execute("TRUNCATE totals").await;
    let fresh = shop.start(&["--full-refresh"]);
    shop.is_exact().await;
    fresh.stop().await;
    let files = std::fs::read_dir(shop.folder.path().join("checkpoints/totals")).unwrap().flatten();
    assert_eq!(files.filter(|file| file.file_name().to_string_lossy().starts_with("started-")).count(), 2);
}

#[tokio::test]
async fn a_source_that_is_created_anew_is_not_taken_for_repeats_even_if_losses_are_allowed() {
    let (shop, kafka) = (Shop::new(&[TOTALS], 1).await, kafka().await);
    let file = std::fs::read_to_string(shop.folder.path().join("p.toml")).unwrap();
    shop.folder.write("p.toml", file.replace("startingOffsets", "failOnDataLoss = false\nstartingOffsets"));
    let copy = shop.start(&[]);
    shop.pay().await;
    shop.is_exact().await;
    copy.stop().await;

    kafka.delete_topic(&shop.input).await;
    kafka.create_topic(&shop.input, 1, &[]).await;
    let refusal = failure(&mut shop.command("run", &["--cluster"])).await;
    assert_has(&refusal, "new messages at its old offsets for repeats");
    assert_has(&refusal, "`--full-refresh-of totals`");
}

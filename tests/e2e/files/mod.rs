//! Static tables from files, joined to a running stream; and the other connectors that need no server.

mod local;
mod streams;

use std::fs;

use swiftwater_tests::{Folder, Process, Signal};

use crate::cli::{assert_has, failure, swiftwater};

fn joining(table: &str) -> Folder {
    let folder = Folder::new("files");
    let pipeline = format!(
        "sources.ticks = {{ format = 'rate', rowsPerSecond = 20 }}
         tables.shops = {{ path = 'shops', {table} }}
         sinks.out.format = 'console'
         flows.join = {{ target = 'out', sql = 'SELECT name FROM ticks JOIN shops ON value % 1 = id' }}"
    );
    folder.write("p.toml", pipeline);
    folder
}

#[tokio::test]
async fn a_running_flow_picks_up_a_replaced_file() {
    for (format, row) in [("csv", "id,name\n0,NAME\n"), ("json", r#"{"id":0,"name":"NAME"}"#)] {
        let folder = joining(&format!("format = '{format}', refreshInterval = '50 ms'"));
        let shops = folder.write("shops", row.replace("NAME", "before"));
        let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "p.toml"]));
        run.wait_for_output(r#"{"name":"before"}"#).await;
        fs::rename(folder.write("new", row.replace("NAME", "after")), shops).unwrap();
        run.wait_for_output(r#"{"name":"after"}"#).await;
        assert!(run.stop(Signal::SIGINT).await.success(), "{}", run.output());
    }
}

#[tokio::test]
async fn a_stray_value_among_numbers_is_refused_rather_than_making_text_of_them() {
    let folder = joining("format = 'csv'");
    folder.write("shops", "id,name,floor\n0,a,1\n1,b,n/a\n2,c,3\n");
    let error = failure(&mut swiftwater(&folder, &["check", "p.toml"])).await;
    assert_has(&error, "column `floor` is mostly numbers, but also has `n/a`");
}

#[tokio::test]
async fn check_finds_a_bad_value_in_a_table() {
    let folder = joining("format = 'csv', schema = 'id BIGINT, name STRING'");
    folder.write("shops", "id,name\n0,a\nx,b\n");
    let error = failure(&mut swiftwater(&folder, &["check", "p.toml"])).await;
    assert_has(&error, "shops, line 3: column `id`: `x` does not fit BIGINT");
    assert_has(&error, "has 1 problem\n");
}

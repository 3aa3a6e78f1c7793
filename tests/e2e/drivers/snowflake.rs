//! The format `snowflake`: the real ADBC driver, against the emulator fakesnow.
//!
//! Left alone, the driver asks cloud metadata services where it runs. So that is switched off, and the test runs itself
//! again in a network namespace that has only a loopback.

use std::process::Command;

use swiftwater_tests::{Folder, Process, adbc_driver, find_program, free_port, python};

use super::Place;
use super::contract::{FILTERS, filters_agree, save_modes_hold, values_survive};

const EMULATOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/snowflake_emulator.py");

#[tokio::test]
async fn the_emulator_keeps_values_and_save_modes() {
    match ["ISOLATED_PYTHON", "ISOLATED_DRIVER"].map(std::env::var) {
        [Ok(python), Ok(driver)] => check(&python, &driver).await,
        _ => run_in_isolation().await,
    }
}

async fn run_in_isolation() {
    let unshare = || Command::new(find_program("unshare", &[], "It is part of util-linux."));
    let needs_user_namespace = !Process::spawn(unshare().args(["--net", "true"])).wait().await.success();
    let (mut command, home) = (unshare(), Folder::new("snowflake"));
    command.args(needs_user_namespace.then_some("--map-root-user"));
    command.args(["--net", "sh", "-c", r#""$0" link set lo up && exec "$@""#]);
    command.arg(find_program("ip", &["/usr/sbin".as_ref()], "It is part of iproute2."));
    command.arg(std::env::current_exe().unwrap()).arg("drivers::snowflake::");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.envs([("HOME", home.path()), ("TMPDIR", home.path())]).env("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true");
    command.env("ISOLATED_PYTHON", python().await).env("ISOLATED_DRIVER", adbc_driver("snowflake").await);
    crate::cli::assert_has(&Process::run(&mut command).await, " 1 passed");
}

async fn check(python: &str, driver: &str) {
    let port = free_port();
    let mut emulator = Process::spawn(Command::new(python).arg(EMULATOR).arg(port.to_string()));
    emulator.wait_for_output("running on").await;
    let server = Place::new("snowflake").with("driver", driver).with("host", "127.0.0.1").with("port", port);
    let server = server.with("sfAccount", "dummy").with("user", "dummy").with("password", "dummy");
    let server = server.with("database", "shop").with("options.adbc.snowflake.sql.uri.protocol", "http");
    let server = server.with("options.adbc.snowflake.sql.client_option.request_timeout", "5s");

    let table = server.table("extremes");
    values_survive(&table, &[]).await;
    filters_agree(&table, &FILTERS).await;
    save_modes_hold(&server.table("numbers")).await;
    let tables = server.with("query", "SELECT table_name FROM information_schema.tables WHERE table_schema = 'PUBLIC'");
    assert_eq!(tables.rows("SELECT * FROM t ORDER BY 1").await, ["EXTREMES", "NUMBERS"]);
}

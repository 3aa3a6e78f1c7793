//! The `swiftwater` program, with its failpoints open to a test.
//!
//! `FAULT_STEPS` lists the steps to watch, and `FAULT_ORDERS` is a folder. A link there that is named for a step and
//! points at a signal's name is an order: the program removes it at that step, and sends itself the signal. So a test
//! can give orders at any time, and knows that one was carried out when it is gone.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use nix::sys::signal::{Signal, raise};

fn main() -> ExitCode {
    // Reads `FAILPOINTS`, by which a test breaks the protocol.
    let _scenario = fail::FailScenario::setup();
    if let (Ok(steps), Some(orders)) = (env::var("FAULT_STEPS"), env::var_os("FAULT_ORDERS")) {
        for step in steps.split(',') {
            let order = Path::new(&orders).join(step);
            fail::cfg_callback(step, move || obey(&order)).expect("watch a step");
        }
    }
    swiftwater::cli::main()
}

fn obey(order: &Path) {
    if let Ok(signal) = fs::read_link(order)
        && fs::remove_file(order).is_ok()
    {
        let signal: Signal = signal.to_string_lossy().parse().expect("a signal's name");
        raise(signal).expect("signal itself");
    }
}

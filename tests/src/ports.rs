//! Ports for servers.

use std::collections::BTreeSet;
use std::net::TcpListener;

use parking_lot::Mutex;

/// A loopback port on which nothing listens, and which this process has not handed out before.
///
/// It lies below the range that the kernel gives to outgoing connections, so a stopped server finds it free again.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| rand::random_range(10_000..32_000))
        .take(1000)
        .find(|&port| TAKEN.lock().insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("a free loopback port")
}

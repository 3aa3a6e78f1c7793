//! Where to listen. Only an address that is spelled out reaches beyond this machine.

use std::net::{Ipv4Addr, SocketAddr};

use swiftwater_engine::{Error, Result};

/// Where `swiftwater status` asks unless it is told otherwise. The port is that of Spark's web UI.
pub const USUAL_ADDRESS: &str = "127.0.0.1:4040";

/// `IP:PORT`, or a port of the loopback address as `PORT`, `:PORT` or `localhost:PORT`.
pub fn parse_address(text: &str) -> Result<SocketAddr> {
    let lowered = text.trim().to_ascii_lowercase();
    let address = lowered.trim_start_matches("http://").trim_end_matches('/');
    let port = address.strip_prefix("localhost:").or(address.strip_prefix(':')).unwrap_or(address);
    port.parse::<u16>().map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| address.parse()).map_err(|_| {
        Error::invalid(format!("`{text}` is not an address"))
            .with_help(format!("write a port, or an IP address and a port, such as `{USUAL_ADDRESS}`"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_alone_is_on_loopback() {
        for text in ["4040", ":4040", " LocalHost:4040", "127.0.0.1:4040", "http://127.0.0.1:4040/"] {
            assert_eq!(parse_address(text).unwrap().to_string(), USUAL_ADDRESS);
        }
        assert_eq!(parse_address("[::]:80").unwrap().to_string(), "[::]:80");
    }

    #[test]
    fn an_address_needs_a_port_and_no_name() {
        for text in ["", "localhost", "127.0.0.1", "70000", "example:4040"] {
            assert!(parse_address(text).is_err(), "{text}");
        }
    }
}

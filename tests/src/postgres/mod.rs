//! PostgreSQL: [`PostgresServer`] runs it, and each test takes a [`Database`].

mod database;
mod programs;
mod server;

pub use database::{Database, connect};
pub use server::{PostgresBuilder, PostgresServer};
use tokio::sync::OnceCell;

/// The server that all tests share. It asks for no password and offers no TLS.
pub async fn postgres() -> &'static PostgresServer {
    static SHARED: OnceCell<PostgresServer> = OnceCell::const_new();
    SHARED.get_or_init(PostgresServer::start).await
}

//! The format `mysql`, against MariaDB.

mod connections;
mod reads;
mod server;
mod writes;

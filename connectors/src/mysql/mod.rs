//! Batch reads and writes of MySQL and MariaDB.

mod dialect;
mod driver;
mod session;
mod types;
mod values;

use crate::database::database_format;
use crate::rowwise::server_options;

database_format!(
    /// A table or a query in MySQL or MariaDB.
    MySql,
    driver::MySqlDriver::read
);
server_options!(MySql);

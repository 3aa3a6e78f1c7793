//! Batch reads and writes of SQL Server and Azure Synapse, which share a protocol and most of their SQL.

mod dialect;
mod driver;
mod session;
mod types;
mod values;

use dialect::Edition;
use driver::TdsDriver;

use crate::database::database_format;
use crate::rowwise::server_options;

database_format!(
    /// A table or a query in SQL Server or Azure SQL.
    SqlServer,
    |reader| TdsDriver::read(reader, Edition::SqlServer)
);
server_options!(SqlServer);

database_format!(
    /// A table or a query in a dedicated SQL pool of Azure Synapse: the format `sqldw`.
    Synapse,
    |reader| TdsDriver::read(reader, Edition::Synapse)
);
server_options!(Synapse);

//! Connectors that need no other system: generated rows, memory, the terminal and the user's own code.

mod blocking;
mod console;
mod cursor;
mod foreach;
mod foreach_batch;
mod memory_sink;
mod memory_source;
mod memory_table;
mod rate;

pub use console::Console;
pub use foreach::{Foreach, ForeachResult};
pub use foreach_batch::{ForeachBatch, MicroBatch};
pub use memory_sink::MemorySink;
pub use memory_source::MemorySource;
pub use memory_table::MemoryTable;
pub use rate::Rate;

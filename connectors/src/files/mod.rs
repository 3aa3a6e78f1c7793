//! Files as static tables, as streams of new files, and as sinks.

mod csv;
pub(crate) mod epochs;
mod json;
mod parquet;
mod part;
pub(crate) mod queue;
pub(crate) mod sink;
mod source;
mod table;
#[cfg(test)]
mod tests;

pub use self::csv::Csv;
pub(crate) use self::csv::CsvFormat;
pub use self::json::Json;
pub(crate) use self::json::check_letter_case;
pub use self::parquet::Parquet;
pub use self::part::{Emit, blocking_part};
pub(crate) use self::table::BATCH_ROWS;

/// Declares a format's options struct, with the methods that every format has.
macro_rules! file_options {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name($crate::Options);

        impl $name {
            pub fn new(path: impl AsRef<std::path::Path>) -> Self {
                Self(Default::default()).option("path", path.as_ref().display())
            }

            /// How often running flows read the table again. By default they never do.
            pub fn refresh_interval(self, interval: std::time::Duration) -> Self {
                self.option("refreshInterval", swiftwater_engine::time::format_duration(interval))
            }

            /// The most files that a stream reads in one micro-batch.
            pub fn max_files_per_trigger(self, files: u64) -> Self {
                self.option("maxFilesPerTrigger", files)
            }
        }

        $crate::with_options!($name);
    };
}
use file_options;

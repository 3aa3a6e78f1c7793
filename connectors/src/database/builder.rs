//! The struct that users build for a database. It only collects options, so Rust and a file share every check.

/// Adds the options of batch reads and writes to a builder that has `option`.
macro_rules! batch_options {
    ($builder:ident) => {
        impl $builder {
            /// Reads the result of SQL that runs in the database.
            pub fn query(self, sql: impl ToString) -> Self {
                self.option("query", sql)
            }

            /// Reads over `partitions` connections. The bounds place the cuts, and leave no row out.
            pub fn partition_by(
                self,
                column: impl ToString,
                lower: impl ToString,
                upper: impl ToString,
                partitions: usize,
            ) -> Self {
                let bounded = self.option("lowerBound", lower).option("upperBound", upper);
                bounded.option("partitionColumn", column).option("numPartitions", partitions)
            }

            /// Reads some columns as other types, such as `price DOUBLE, id STRING`.
            pub fn custom_schema(self, columns: impl ToString) -> Self {
                self.option("customSchema", columns)
            }

            /// How often flows that look rows up in the table load it again.
            pub fn refresh_interval(self, interval: std::time::Duration) -> Self {
                self.option("refreshInterval", swiftwater_engine::time::format_duration(interval))
            }

            /// Makes an overwrite keep the table with its indexes and grants, and replace only its rows.
            pub fn truncate(self) -> Self {
                self.option("truncate", true)
            }
        }
    };
}

/// Defines a database's builder. `$driver` is what [`open_table`](super::open_table) takes.
macro_rules! database_format {
    ($(#[$doc:meta])* $builder:ident, $driver:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default)]
        pub struct $builder($crate::Options);

        impl $builder {
            pub fn new() -> Self {
                Self::default()
            }

            /// The table, as the database's SQL names it.
            pub fn table(self, name: impl ToString) -> Self {
                self.option("dbtable", name)
            }
        }

        $crate::with_options!($builder);
        $crate::database::batch_options!($builder);

        #[async_trait::async_trait]
        impl $crate::IntoTable for $builder {
            async fn into_table(self) -> swiftwater_engine::Result<std::sync::Arc<dyn swiftwater_engine::Table>> {
                $crate::database::open_table(&self.0, $driver).await
            }
        }

        impl $crate::IntoDestination for $builder {
            fn into_destination(self) -> swiftwater_engine::Result<std::sync::Arc<dyn swiftwater_engine::Destination>> {
                $crate::database::destination(&self.0, $driver)
            }
        }
    };
}

pub(crate) use {batch_options, database_format};

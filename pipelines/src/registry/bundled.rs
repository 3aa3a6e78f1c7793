//! The formats that every pipeline knows. A new connector is one more line here.

#[cfg(feature = "adbc")]
use swiftwater_connectors::adbc::{Adbc, BigQuery, Snowflake};
use swiftwater_connectors::delta::Delta;
use swiftwater_connectors::files::{Csv, Json, Parquet};
use swiftwater_connectors::http::Http;
use swiftwater_connectors::kafka::Kafka;
use swiftwater_connectors::kinesis::Kinesis;
use swiftwater_connectors::local::{Console, Rate};
#[cfg(feature = "mysql")]
use swiftwater_connectors::mysql::MySql;
use swiftwater_connectors::postgres::{Postgres, PostgresChanges, Redshift};
#[cfg(feature = "sqlserver")]
use swiftwater_connectors::sqlserver::{SqlServer, Synapse};

use super::Format;

/// A format whose roles are compiled only with a cargo feature. Without it, the name still leads to that feature.
macro_rules! behind_feature {
    ($feature:literal, Format::new($name:literal) $($roles:tt)*) => {{
        let format = Format { feature: Some($feature), ..Format::new($name) };
        #[cfg(feature = $feature)]
        let format = format $($roles)*;
        format
    }};
}

pub(super) fn formats() -> Vec<Format> {
    vec![
        Format::new("kafka").source::<Kafka>().table::<Kafka>().sink::<Kafka>(),
        Format::new("kinesis").source::<Kinesis>().allow(Kinesis::HARMLESS_OPTIONS),
        Format::new("postgresql").table::<Postgres>().sink::<Postgres>().destination::<Postgres>(),
        Format::new("redshift").table::<Redshift>().destination::<Redshift>(),
        behind_feature!("mysql", Format::new("mysql").table::<MySql>().destination::<MySql>()),
        behind_feature!("sqlserver", Format::new("sqlserver").table::<SqlServer>().destination::<SqlServer>()),
        behind_feature!("sqlserver", Format::new("sqldw").table::<Synapse>().destination::<Synapse>()),
        behind_feature!("adbc", Format::new("adbc").table::<Adbc>().destination::<Adbc>()),
        behind_feature!("adbc", Format::new("snowflake").table::<Snowflake>().destination::<Snowflake>()),
        behind_feature!("adbc", Format::new("bigquery").table::<BigQuery>().destination::<BigQuery>()),
        Format::new("postgresql_changes").source::<PostgresChanges>().table::<PostgresChanges>(),
        Format::new("delta").source::<Delta>().table::<Delta>().sink::<Delta>().destination::<Delta>(),
        Format::new("csv").source::<Csv>().table::<Csv>().sink::<Csv>().destination::<Csv>(),
        Format::new("json").source::<Json>().table::<Json>().sink::<Json>().destination::<Json>(),
        Format::new("parquet").source::<Parquet>().table::<Parquet>().sink::<Parquet>().destination::<Parquet>(),
        Format::new("http").table::<Http>().sink::<Http>().destination::<Http>().allow(Http::HARMLESS_OPTIONS),
        Format::new("rate").source::<Rate>(),
        Format::new("console").sink::<Console>(),
    ]
}

//! Against a server of your own. `SWIFTWATER_LIVE_<FORMAT>` holds its options as a JSON object. Each test of a
//! database leaves two tables behind, whose names start with `live_`.

use serde_json::{Map, Value};
use swiftwater_tests::unique;

use super::Place;
use super::contract::{FILTERS, filters_agree, save_modes_hold, values_survive};

fn server(format: &'static str) -> Place {
    let variable = format!("SWIFTWATER_LIVE_{}", format.to_uppercase());
    let options: Map<String, Value> =
        serde_json::from_str(&swiftwater::env(&variable).unwrap()).expect("a JSON object");
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    options.iter().fold(Place::new(format), |place, (name, value)| place.with(name, text(value)))
}

#[tokio::test]
#[ignore = "needs a service of your own"]
async fn http() {
    assert_ne!(server("http").rows("SELECT * FROM t").await, [""; 0]);
}

async fn holds(format: &'static str) {
    let server = server(format);
    let table = server.table(&unique("live"));
    values_survive(&table, &[]).await;
    filters_agree(&table, &FILTERS).await;
    save_modes_hold(&server.table(&unique("live"))).await;
}

macro_rules! live_tests {
    ($($format:ident),*) => {$(
        #[tokio::test]
        #[ignore = "needs a server of your own"]
        async fn $format() {
            holds(stringify!($format)).await;
        }
    )*};
}

live_tests!(mysql, sqlserver, sqldw, snowflake, bigquery);

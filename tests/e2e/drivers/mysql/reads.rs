use futures::TryStreamExt;

use super::server::MariaDb;
use crate::drivers::assert_fails;
use crate::drivers::contract::filters_agree;

/// The server's type, a value in its SQL, our type, and the value as we show it.
const TYPES: [(&str, &str, &str, &str); 28] = [
    ("BOOLEAN", "TRUE", "BOOLEAN", "true"),
    ("BIT(1)", "b'1'", "BOOLEAN", "true"),
    ("BIT(10)", "b'1000000001'", "BIGINT", "513"),
    ("BIT(64)", "18446744073709551615", "DECIMAL(20,0)", "18446744073709551615"),
    ("TINYINT", "-128", "TINYINT", "-128"),
    ("TINYINT UNSIGNED", "255", "SMALLINT", "255"),
    ("SMALLINT UNSIGNED", "65535", "INT", "65535"),
    ("MEDIUMINT", "-8388608", "INT", "-8388608"),
    ("MEDIUMINT UNSIGNED", "16777215", "INT", "16777215"),
    ("INT UNSIGNED", "4294967295", "BIGINT", "4294967295"),
    ("BIGINT UNSIGNED", "18446744073709551615", "DECIMAL(20,0)", "18446744073709551615"),
    ("YEAR", "2155", "SMALLINT", "2155"),
    ("FLOAT", "1.2345678", "FLOAT", "1.2345678"),
    ("DOUBLE", "5e-324", "DOUBLE", "5e-324"),
    ("DECIMAL(5,2)", "-999.99", "DECIMAL(5,2)", "-999.99"),
    ("DECIMAL(5,0) UNSIGNED", "99999", "DECIMAL(5,0)", "99999"),
    ("DECIMAL(65,2)", "1.5", "DECIMAL(38,2)", "1.50"),
    ("CHAR(3)", "'é'", "STRING", "é"),
    ("TEXT COLLATE utf8mb4_bin", "'😀'", "STRING", "😀"),
    ("ENUM('a','b')", "'b'", "STRING", "b"),
    ("SET('a','b')", "'b,a'", "STRING", "a,b"),
    ("JSON", "'{\"a\": 1}'", "STRING", "{\"a\": 1}"),
    ("UUID", "'123e4567-e89b-12d3-a456-426655440000'", "STRING", "123e4567-e89b-12d3-a456-426655440000"),
    ("VARBINARY(3)", "x'00ff27'", "BINARY", "00ff27"),
    ("TIME(3)", "'-838:59:58.5'", "STRING", "-838:59:58.500"),
    ("DATE", "'1000-01-01'", "DATE", "1000-01-01"),
    ("DATETIME(6)", "'9999-12-31 23:59:59.999999'", "TIMESTAMP", "9999-12-31T23:59:59.999999Z"),
    ("TIMESTAMP(3) NULL", "'2024-01-01 05:30:00.5'", "TIMESTAMP", "2024-01-01T00:00:00.500Z"),
];

#[tokio::test]
async fn every_type_is_read_and_written_back() {
    let mut database = MariaDb::new().await;
    let columns: Vec<_> = TYPES.iter().enumerate().map(|(index, case)| format!("c{index} {}", case.0)).collect();
    let (columns, values) = (columns.join(", "), TYPES.map(|case| case.1).join(", "));
    database.execute(&format!("CREATE TABLE a ({columns}); CREATE TABLE b LIKE a")).await;
    database.execute(&format!("INSERT INTO a VALUES ({values}); INSERT INTO a VALUES ()")).await;

    let table = database.place.table("a");
    assert_eq!(table.types().await.replace(' ', ""), TYPES.map(|case| case.2).join(","));
    let expected = [TYPES.map(|case| case.3).join("|"), TYPES.map(|_| "NULL").join("|")];
    assert_eq!(table.rows("SELECT * FROM t").await, expected);
    assert_eq!(database.place.with("query", "SELECT * FROM a LIMIT 5;").rows("SELECT * FROM t").await, expected);

    let copy = database.place.table("b");
    copy.write(table.query("SELECT * FROM t").await.unwrap(), swiftwater::SaveMode::Append).await.unwrap();
    assert_eq!(copy.rows("SELECT * FROM t").await, expected);
}

#[tokio::test]
async fn a_value_that_its_type_cannot_hold_is_an_error_with_a_way_out() {
    let mut database = MariaDb::new().await;
    let big = "9".repeat(50);
    database.execute("CREATE TABLE a (flag BOOLEAN, day DATE, big DECIMAL(50, 0))").await;
    database.execute(&format!("INSERT INTO a VALUES (2, '0000-00-00', {big})")).await;
    let table = database.place.table("a");
    for name in ["flag", "day", "big"] {
        assert_fails(table.try_rows(&format!("SELECT {name} FROM t")).await, &format!("column `{name}`"));
    }
    assert_fails(table.try_rows("SELECT 1 FROM t WHERE flag").await, "column `flag`");
    let widened = table.with("customSchema", "flag INT, day STRING, big STRING");
    assert_eq!(widened.rows("SELECT * FROM t").await, [format!("2|0000-00-00|{big}")]);
}

#[tokio::test]
async fn filters_give_our_answer_whatever_the_server_takes_for_equal() {
    let mut database = MariaDb::new().await;
    let columns = "id INT, name VARCHAR(9), size ENUM('z', 'a'), y YEAR, d DOUBLE(5, 1), at TIMESTAMP NULL, KEY (at)";
    let rows = r"(1, 'ann', 'z', 2024, 0.1, '2024-01-01 05:30:00'), (2, 'ANN', 'a', 1990, 0.2, NULL),
        (3, 'ann ', 'a', NULL, NULL, NULL), (4, 'ánn', 'z', 0, 1, NULL), (5, 'a\\''b', NULL, 2069, 1, NULL)";
    database.execute(&format!("CREATE TABLE a ({columns}); INSERT INTO a VALUES {rows}")).await;
    let filters = [
        "name = 'ann'",
        "name <> 'ann'",
        "name < 'a'",
        "name > 'ann'",
        "name NOT IN ('ann', 'x', 'y', 'z')",
        "name IN ('ánn', '😀', 'ann ', 'x')",
        r"name = 'a\''b'",
        "size > 'b'",
        "y > 24",
        "d > 0.09999",
        "at = '2024-01-01T00:00:00Z'",
        "at > '1900-01-01T00:00:00Z' AND at < '2200-01-01T00:00:00Z'",
    ];
    filters_agree(&database.place.table("a"), &filters).await;
}

#[tokio::test]
async fn filters_and_columns_reach_the_server() {
    let mut database = MariaDb::new().await;
    database.execute("CREATE TABLE a (id INT, name TEXT, day DATE, unused DATE)").await;
    database.execute("INSERT INTO a VALUES (1, 'a', '2024-01-01', 0), (2, 'b', 0, 0)").await;
    // Only a date that never leaves the server can fail to stop the read.
    for filter in ["id < 2", "name = 'a'", "day > DATE '2000-01-01'"] {
        let (table, query) = (database.place.table("a"), format!("SELECT day FROM t WHERE {filter}"));
        assert_eq!(table.rows(&query).await, ["2024-01-01"]);
        assert_fails(table.with("pushDownPredicate", false).try_rows(&query).await, "is not a date");
    }
}

#[tokio::test]
async fn rows_stream_and_a_lost_connection_is_not_their_end() {
    let mut database = MariaDb::new().await;
    let endless = database.place.with("query", "SELECT seq, CONNECTION_ID() AS link FROM seq_1_to_100000000000");
    let mut batches = endless.query("SELECT link, seq FROM t").await.unwrap().batches().await.unwrap();
    let first = crate::drivers::lines(&[batches.try_next().await.unwrap().unwrap()]);
    database.execute(&format!("KILL {}", first[0].split('|').next().unwrap())).await;
    assert_fails(batches.try_for_each(async |_| Ok(())).await, "mysql query at 127.0.0.1");
}

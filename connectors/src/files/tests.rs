use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use swiftwater_engine::{Result, Table};
use tempfile::TempDir;

use super::{Csv, Json, Parquet};
use crate::IntoTable;
use crate::formats::{JsonEncoder, type_name};

const SCHEMA: &str = "id BIGINT NOT NULL, name STRING";
const ROWS: &str = r#"{"id":1,"name":"Café"}{"id":2,"name":null}"#;

fn saved(bytes: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("shops");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

async fn rows_of(table: &dyn Table) -> Result<String> {
    let (encoder, mut json) = (JsonEncoder::new(table.schema().fields(), false)?, Vec::new());
    for batch in table.load().await? {
        let rows = encoder.bind(batch.columns())?;
        (0..batch.num_rows()).for_each(|row| rows.write(row, &mut json));
    }
    Ok(String::from_utf8(json).unwrap())
}

/// The rows, or else the error.
async fn read(table: impl IntoTable) -> String {
    async { rows_of(&*table.into_table().await?).await }.await.unwrap_or_else(|error| error.to_string())
}

async fn types(table: impl IntoTable) -> String {
    let schema = table.into_table().await.unwrap().schema();
    schema.fields().iter().map(|field| type_name(field.data_type())).collect::<Vec<_>>().join(" ")
}

/// One text as several programs would save it.
fn savings(text: &str) -> [Vec<u8>; 7] {
    let with_mark = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        format!("\n{} \n\n", text.replace(',', " , ")).into(),
        with_mark.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        with_mark.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        with_mark.into(),
    ]
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    for bytes in savings("id,name\n1,Café\n2,\n") {
        let (_folder, path) = saved(bytes);
        assert_eq!(read(Csv::new(&path)).await, ROWS);
        assert_eq!(read(Csv::new(&path).schema(SCHEMA)).await, ROWS);
    }
    for text in ["id;name\n1;Café\n2;\n", "\n\"id\"\tname\r\n1\tCafé\r\n2\t", "id|name\n1|Café\n2|"] {
        let (_folder, path) = saved(text);
        assert_eq!(read(Csv::new(&path)).await, ROWS);
    }
    for bytes in savings("{\"id\":1,\"name\":\"Café\"}\n{\"id\":2}\n") {
        let (_folder, path) = saved(bytes);
        assert_eq!(read(Json::new(&path)).await, ROWS);
    }
}

#[tokio::test]
async fn csv_columns_are_found_by_name_or_with_no_header_by_position() {
    let (_folder, path) = saved("Name,city,ID,\nCafé,Oslo,1,\n,,,\n,Rome,2,\n");
    assert_eq!(read(Csv::new(path).schema(SCHEMA)).await, ROWS);
    let (_folder, path) = saved("# shops\n1;Café\n2;N/A\n");
    let csv = Csv::new(path).schema(SCHEMA).header(false).separator(';');
    assert_eq!(read(csv.option("nullValue", "N/A").option("comment", "#")).await, ROWS);
}

#[tokio::test]
async fn a_title_and_local_dates_are_refused_until_they_are_declared() {
    let (_folder, path) = saved("Shops in March,\n\nid,opened\n1,01.03.2026\n");
    assert!(read(Csv::new(&path)).await.contains("`skipRows`"));
    let csv = Csv::new(&path).option("skipRows", 1);
    assert!(read(csv.clone().schema("opened DATE")).await.contains("line 4: column `opened`: `01.03.2026`"));
    assert_eq!(read(csv.option("dateFormat", "dd.MM.yyyy")).await, r#"{"id":1,"opened":"2026-03-01"}"#);
}

#[tokio::test]
async fn a_csv_mistake_names_its_file_line_and_column() {
    for (text, expected) in [
        (&b"id,name\r\n1,\"a\r\nb\"\r\n\r\n1.9,c\r\n"[..], "line 5: column `id`: `1.9` does not fit BIGINT"),
        (b"id,name\n,a\n", "line 2: column `id`: it is empty"),
        (b"id,name\n1,a,b\n", "line 2: the row has 3 columns, but the header has 2"),
        (b"id,name\n1\n", "line 2: the row has 1 columns"),
        (b"id,name\n1,\"a\n2,b\n", "line 2: a quote is never closed"),
        (b"id,name\n1, \"a\"\n", "line 2: a space comes before an opening quote"),
        (b"id;name|city\n1;a|b\n", "line 1: columns seem to be separated by \";\""),
        (b"id,nmae\n1,a\n", "line 1: the header has no column `name`\n  help: did you mean `nmae`?"),
        (b"id,name,id\n1,a,2\n", "line 1: the header names `id` twice"),
        (b"id,name\n1,Caf\xe9\n", "line 2: this is not text in UTF-8"),
    ] {
        let (_folder, path) = saved(text);
        let error = read(Csv::new(path).schema(SCHEMA)).await;
        assert!(error.contains(&format!("shops, {expected}")), "{error}");
    }
}

#[tokio::test]
async fn a_json_mistake_names_its_file_line_and_field() {
    for (text, expected) in [
        ("{\"id\":1}\n\n{\"id\":1.9}", "line 3: field `id`: `1.9` does not fit BIGINT"),
        ("[\n{\"id\":1}\n]", "line 1: expected a JSON object, but found `[`\n  help: put one whole object"),
    ] {
        let (_folder, path) = saved(text);
        let error = read(Json::new(path).schema(SCHEMA)).await;
        assert!(error.contains(&format!("shops, {expected}")), "{error}");
    }
}

#[tokio::test]
async fn a_json_key_in_another_letter_case_is_not_taken_for_a_missing_one() {
    let (_folder, path) = saved(r#"{"id":1,"Name":"Café"}"#);
    assert!(read(Json::new(&path).schema(SCHEMA)).await.contains("has the key `Name`, but the column is `name`"));
    assert_eq!(read(Json::new(path).schema("id INT, city STRING")).await, r#"{"id":1,"city":null}"#);
}

#[tokio::test]
async fn numbers_with_commas_are_text_only_if_that_is_declared() {
    for number in ["9,5", "-1.234,5", "1 234,50", "1,234.5", "1,234,567"] {
        let (_folder, path) = saved(format!("id;price\n1;10\n2;{number}\n3;n/a\n"));
        assert!(read(Csv::new(&path)).await.contains(&format!("column `price`: the comma in `{number}`")));
        assert_eq!(types(Csv::new(path).schema("price STRING")).await, "STRING");
    }
    let (_folder, path) = saved("ids;place;name\n1,2,3;52.5,13.4;Smith, Jones\n4;1.5,2.5;1,5\n");
    assert_eq!(types(Csv::new(path)).await, "STRING STRING STRING");
}

#[tokio::test]
async fn inference_passes_over_no_line() {
    let (_folder, path) = saved("{\"id\":1}\n{\"id\":2,\"share\":NaN}");
    assert_eq!(types(Json::new(path)).await, "BIGINT DOUBLE");
}

#[tokio::test]
async fn inference_never_picks_a_type_that_loses_digits() {
    let (_folder, path) = saved(
        "a,b,c,d,e,f,g,h\n1,1,007,9007199254740993,TRUE,2026-03-01,2026-03-01 09:30,\n-2,1.5,8,0.5,false,,2026-03-01,\n",
    );
    assert_eq!(types(Csv::new(path)).await, "BIGINT DOUBLE STRING STRING BOOLEAN DATE TIMESTAMP STRING");
    let (_folder, path) = saved(concat!(
        r#"{"a":1,"b":1,"c":18446744073709551616,"d":9007199254740993,"e":[],"f":{"x":1}}"#,
        "\n",
        r#"{"a":null,"b":1.5,"c":1,"d":0.5,"e":[true],"f":{"y":1},"g":null}"#,
    ));
    assert_eq!(types(Json::new(path)).await, "BIGINT DOUBLE STRING STRING ARRAY<BOOLEAN> STRUCT STRING");
}

fn write_parquet(path: &Path, ids: ArrayRef) {
    let batch = RecordBatch::try_from_iter([("id", ids)]).unwrap();
    let mut writer = ArrowWriter::try_new(fs::File::create(path).unwrap(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

#[tokio::test]
async fn a_folder_of_parquet_is_read_afresh_and_may_not_change_its_types() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("_SUCCESS"), "").unwrap();
    write_parquet(&folder.path().join("part-0"), Arc::new(Int64Array::from(vec![1])));
    let table = Parquet::new(folder.path()).into_table().await.unwrap();

    write_parquet(&folder.path().join("part-1"), Arc::new(Int64Array::from(vec![Some(i64::MAX), None])));
    assert_eq!(rows_of(&*table).await.unwrap(), r#"{"id":1}{"id":9223372036854775807}{"id":null}"#);

    write_parquet(&folder.path().join("part-2"), Arc::new(Float64Array::from(vec![1.9])));
    let error = rows_of(&*table).await.unwrap_err();
    assert!(error.message().ends_with("part-2: column `id` is DOUBLE, not BIGINT"), "{error}");
}

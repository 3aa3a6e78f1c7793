//! Bodies, paging, retries and limits.

use std::time::{Duration, Instant};

use super::*;

fn number(request: &Request, name: &str) -> Option<usize> {
    request.url.query_pairs().find(|(other, _)| other == name).map(|(_, value)| value.parse().unwrap())
}

/// Up to two of the rows 0 to 4, and where the next page starts.
fn page_from(start: usize) -> (Value, Option<usize>) {
    (numbered((start..5).take(2)), Some(start + 2).filter(|next| *next < 5))
}

#[tokio::test]
async fn every_way_of_paging_gives_every_row_once() -> Result<()> {
    let server = serving(|request: &Request| {
        assert_eq!(number(request, "size"), Some(2));
        let start = number(request, "page").map(|page| (page - 1) * 2).or(number(request, "from")).unwrap_or(0);
        let (rows, next) = page_from(start);
        let link = next.map(|next| format!("?size=2&from={next}"));
        let answer = ok(json!({"result": {"rows": rows}, "meta": {"after": next}, "@odata.nextLink": link}));
        link.into_iter().fold(answer, |answer, link| answer.insert_header("link", format!("<{link}>; rel=\"next\"")))
    })
    .await;
    let table = Http::new(server.uri()).option("requestPath", "v1/rows?size=2").records_field("result.rows");
    let paged = |style| table.clone().option("pagination", style);
    let ways = [
        table.clone(),
        paged("url").option("nextField", "/@odata.nextLink"),
        table.clone().cursor("meta.after", "from"),
        paged("page"),
        paged("offset").option("pageParameter", "from"),
    ];
    for way in ways {
        assert_eq!(rows(way).await?, numbered(0..5));
    }
    assert_eq!(rows(paged("none")).await?, numbered(0..2));
    assert_eq!(query(table.clone(), "SELECT count(*) AS n FROM t").await?, numbered([5]));
    assert_refused(rows(table.clone().option("maxPages", 2)).await, &["more than 2 pages", "maxPages"]);
    assert_refused(rows(paged("offset")).await, &["page 2 of", "`offset` seems to be ignored"]);
    assert_refused(rows(table.records_field("rows")).await, &["no field `rows`"]);
    Ok(())
}

#[tokio::test]
async fn a_first_page_that_speaks_of_more_is_not_taken_for_the_table() -> Result<()> {
    let server = serving(ok(json!({"data": numbered([1]), "meta": {"next_cursor": "b"}}))).await;
    let table = Http::new(server.uri()).records_field("data");
    for mistaken in [table.clone(), table.cursor("meta.nxt", "after")] {
        assert_refused(rows(mistaken).await, &["`meta.next_cursor` speaks of more pages"]);
    }
    let server = serving(ok(json!({"data": [{"next": 1}], "next": null, "has_more": false}))).await;
    assert_eq!(rows(Http::new(server.uri()).records_field("data")).await?, json!([{"next": 1}]));
    Ok(())
}

#[tokio::test]
async fn totals_and_headers_speak_of_more_pages_too() -> Result<()> {
    let read = async |answer: ResponseTemplate| {
        let server = serving(answer).await;
        rows(Http::new(server.uri()).records_field("data")).await
    };
    for (key, more, no_more) in [("total_pages", 2, 1), ("totalCount", 3, 2), ("hasNextPage", 1, 0)] {
        let body = |value| ok(json!({"data": numbered(0..2), "meta": {key: value}}));
        assert_refused(read(body(more)).await, &[&format!("field `meta.{key}` speaks of more pages")]);
        assert_eq!(read(body(no_more)).await?, numbered(0..2));
    }
    for (name, more, no_more) in [("x-total-count", "3", "2"), ("content-range", "0-1/3", "0-1/2")] {
        let answer = |value| ok(json!({"data": numbered(0..2)})).insert_header(name, value);
        assert_refused(read(answer(more)).await, &[&format!("header `{name}` speaks of more pages")]);
        assert_eq!(read(answer(no_more)).await?, numbered(0..2));
    }
    assert_eq!(read(ok(json!({"data": {"total": 59}}))).await?, json!([{"total": 59}]));
    Ok(())
}

#[tokio::test]
async fn a_failure_with_a_good_status_is_not_the_end_of_the_table() -> Result<()> {
    let read = async |second: ResponseTemplate| {
        let server = serving(ok(json!({"data": numbered([1]), "next": "b"}))).await;
        Mock::given(wiremock::matchers::query_param("after", "b")).respond_with(second).mount(&server).await;
        rows(Http::new(server.uri()).records_field("data").cursor("next", "after").bearer_token("dummy-token")).await
    };
    for (second, phrase) in [
        (ok(json!({"data": null, "errors": [{"message": "slow down"}]})), "slow down"),
        (ok(json!({"data": [], "error": "dummy-token has expired"})), "*** has expired"),
        (ResponseTemplate::new(202), "not ready"),
        (ResponseTemplate::new(200), "blank"),
    ] {
        assert_refused(read(second).await, &["page 2 of", phrase]);
    }
    assert_eq!(read(ok(json!({"data": [], "errors": []}))).await?, numbered([1]));

    let server = serving(ok(json!({"ok": false, "error": "no such list"}))).await;
    assert_refused(rows(Http::new(server.uri())).await, &["no such list"]);
    let server = serving(ok(json!({"job": 7, "error": "disk full"}))).await;
    assert_eq!(rows(Http::new(server.uri())).await?, json!([{"job": 7, "error": "disk full"}]));
    let server = serving(ok("<!DOCTYPE html>\n<p>Sign in</p>\n")).await;
    assert_refused(rows(Http::new(server.uri()).csv()).await, &["web page"]);
    let server = serving(ok(json!({"data": {"items": numbered([1])}}))).await;
    assert_refused(rows(Http::new(server.uri()).records_field("data").schema("n BIGINT")).await, &["`data.items`"]);
    Ok(())
}

#[tokio::test]
async fn a_schema_is_inferred_from_every_page_and_a_given_one_is_checked() -> Result<()> {
    let server = serving(ok(r#"[{"id": 9007199254740993, "price": 1}]"#).insert_header("link", "</2>; rel=next")).await;
    let second = "\u{feff}{\"id\": 2, \"price\": 2.5, \"tags\": [\"é\"]}\r\n{\"id\": null}\r\n";
    Mock::given(path("/2")).respond_with(ok(second)).mount(&server).await;
    let table = Http::new(server.uri());
    let expected = json!([{"id": 9_007_199_254_740_993_i64, "price": 1.0}, {"id": 2, "price": 2.5, "tags": ["é"]}, {}]);
    assert_eq!(rows(table.clone()).await?, expected);
    assert_refused(rows(table.clone().schema("price BIGINT")).await, &["page 2 of", "row 1", "`price`"]);
    assert_refused(rows(table.schema("ID BIGINT")).await, &["has the key `id`"]);

    for (body, phrase) in [(r#"{"data": [{"id": 1}]}"#, "set `recordsField`"), ("<html>", "not JSON"), ("[1]", "row 1")]
    {
        let server = serving(ok(body)).await;
        assert_refused(rows(Http::new(server.uri()).schema("id BIGINT")).await, &[phrase]);
    }
    Ok(())
}

#[tokio::test]
async fn csv_pages_are_read_as_files_are() -> Result<()> {
    let pages = ["\u{feff}id;note\r\n1;\"a;\r\nb\"\r\n", "note;id\nc;2.5\n", "id;note\n"];
    let server = serving(move |request: &Request| ok(pages[number(request, "page").unwrap()])).await;
    let table = Http::new(server.uri()).csv().option("pagination", "page").option("firstPage", 0);
    assert_eq!(rows(table).await?, json!([{"id": 1.0, "note": "a;\r\nb"}, {"id": 2.5, "note": "c"}]));
    Ok(())
}

#[tokio::test]
async fn a_busy_service_is_asked_again_when_it_says() -> Result<()> {
    let server = serving(ok(numbered([1]))).await;
    for busy in [ResponseTemplate::new(429).insert_header("retry-after", "1"), ResponseTemplate::new(503)] {
        Mock::given(any()).respond_with(busy).up_to_n_times(1).mount(&server).await;
    }
    let started = Instant::now();
    assert_eq!(rows(Http::new(server.uri()).option("body", r#"{"q": 1}"#)).await?, numbered([1]));
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert!(requests(&server).await.iter().all(|request| request.method == "POST" && request.body == br#"{"q": 1}"#));

    for (status, tries) in [(502, 3), (404, 1)] {
        let server = serving(ResponseTemplate::new(status).set_body_string("no luck")).await;
        assert_refused(rows(Http::new(server.uri()).option("retries", 2)).await, &[&status.to_string(), "no luck"]);
        assert_eq!(requests(&server).await.len(), tries);
    }
    Ok(())
}

#[tokio::test]
async fn what_would_never_end_is_refused() {
    let cases = [
        (ok(numbered([1])).insert_header("link", "</>; rel=next"), "a page that has been read"),
        (redirect(302, "/"), "more than 10 times"),
        (ok(numbered(0..1000)), "is over 1.0 KiB"),
    ];
    for (answer, phrase) in cases {
        let server = serving(answer).await;
        assert_refused(rows(Http::new(server.uri()).option("maxPageBytes", "1 KiB")).await, &[phrase]);
    }
    let slow = serving(ok("[]").set_delay(Duration::from_secs(600))).await;
    assert_refused(rows(Http::new(slow.uri()).option("timeout", "50 ms").option("retries", 0)).await, &["timed out"]);
}

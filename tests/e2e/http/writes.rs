//! The batch write and the sink.

use swiftwater::OnBadRow;
use swiftwater_tests::Folder;

use super::*;
use crate::kafka::drain;

const FIVE: &str = "SELECT * FROM (VALUES (0), (1), (2), (3), (4)) AS t(n)";

async fn write(sql: &str, to: Http) -> Result<()> {
    Pipeline::new("web").batch_sql(sql)?.write(to, SaveMode::Append).await.map(drop)
}

async fn bodies(server: &MockServer) -> Vec<String> {
    requests(server).await.into_iter().map(|request| String::from_utf8(request.body).unwrap()).collect()
}

#[tokio::test]
async fn rows_are_packed_as_the_service_wants_them() -> Result<()> {
    let sql = r#"SELECT * FROM (VALUES (1, 'x"'), (2, NULL)) AS t(n, "a,b")"#;
    let cases: [(&[_], _, &[_]); 6] = [
        (&[], "application/json", &[r#"[{"n":1,"a,b":"x\""},{"n":2}]"#]),
        (
            &[("maxRequestBytes", "20"), ("recordsField", "a.b")],
            "application/json",
            &[r#"{"a":{"b":[{"n":1,"a,b":"x\""}]}}"#, r#"{"a":{"b":[{"n":2}]}}"#],
        ),
        (&[("jsonLayout", "object")], "application/json", &[r#"{"n":1,"a,b":"x\""}"#, r#"{"n":2}"#]),
        (&[("jsonLayout", "lines")], "application/x-ndjson", &["{\"n\":1,\"a,b\":\"x\\\"\"}\n{\"n\":2}\n"]),
        (
            &[("valueFormat", "csv"), ("batchsize", "1")],
            "text/csv; charset=utf-8",
            &["n,\"a,b\"\n1,\"x\"\"\"\n", "n,\"a,b\"\n2,\n"],
        ),
        (
            &[("valueFormat", "csv"), ("header", "false"), ("headers.Content-Type", "text/plain")],
            "text/plain",
            &["1,\"x\"\"\"\n2,\n"],
        ),
    ];
    for (options, media_type, expected) in cases {
        let server = serving(ok("")).await;
        write(sql, options.iter().fold(Http::new(server.uri()), |http, (name, value)| http.option(*name, value)))
            .await?;
        assert_eq!(bodies(&server).await, expected);
        assert_eq!(Vec::from_iter(requests(&server).await[0].headers.get_all("content-type")), [media_type]);
    }
    Ok(())
}

#[tokio::test]
async fn a_failed_query_sends_nothing_and_a_refusal_says_how_far_the_write_came() -> Result<()> {
    let (source, server) = (
        serving(ok(numbered([1])).insert_header("link", "</2>; rel=next")).await,
        serving(ResponseTemplate::new(409)).await,
    );
    Mock::given(path("/2")).respond_with(ok("broken")).mount(&source).await;
    let (pipeline, target) = (Pipeline::new("web"), Http::new(server.uri()).option("batchsize", 2));
    let broken = pipeline.read(Http::new(source.uri()).schema("n INT")).await?;
    assert_refused(broken.write(target.clone(), SaveMode::Append).await, &["not JSON"]);
    assert_refused(pipeline.batch_sql(FIVE)?.write(target.clone(), SaveMode::Overwrite).await, &["only be appended"]);
    assert!(requests(&server).await.is_empty());

    Mock::given(any()).respond_with(ResponseTemplate::new(503)).up_to_n_times(1).mount(&server).await;
    Mock::given(any()).respond_with(ok("")).up_to_n_times(1).mount(&server).await;
    assert_refused(write(FIVE, target).await, &["after 2 rows had been accepted", "409"]);
    let keys: Vec<_> =
        requests(&server).await.iter().map(|request| request.headers["idempotency-key"].clone()).collect();
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
    Ok(())
}

#[tokio::test]
async fn a_redirect_that_would_drop_the_rows_is_no_success() -> Result<()> {
    let server = serving(ok("")).await;
    Mock::given(path("/lost")).respond_with(redirect(302, "/")).mount(&server).await;
    Mock::given(path("/kept")).respond_with(redirect(308, "/")).mount(&server).await;
    let target = |path| Http::new(server.uri()).option("requestPath", path);
    assert_refused(write(FIVE, target("lost")).await, &["302"]);
    write(FIVE, target("kept")).await?;
    assert_eq!(bodies(&server).await, vec![numbered(0..5).to_string(); 3]);
    Ok(())
}

#[tokio::test]
async fn the_sink_finds_a_refused_row_and_passes_none_that_was_not_taken() -> Result<()> {
    let is_bad = |body: &str| body.contains(r#"{"n":13}"#);
    let judge = move |request: &Request| {
        ResponseTemplate::new(if is_bad(str::from_utf8(&request.body).unwrap()) { 422 } else { 204 })
    };
    let (server, locked) = (serving(judge).await, serving(ResponseTemplate::new(403)).await);
    let (input, storage) = (Folder::new("input"), Folder::new("storage"));
    input.write("rows.json", String::from_iter((0..100).map(|n| format!("{{\"n\":{n}}}\n"))));
    let run = async |server: &MockServer, on_bad_row| {
        let mut pipeline = Pipeline::new("web").storage(storage.path());
        let rows = pipeline.read_stream(Json::new(input.path()).schema("n INT"))?;
        pipeline.create_sink("out", Http::new(server.uri()).option("batchsize", 30))?;
        pipeline.append_flow("flow", "out", rows).parallelism(1).on_bad_row(on_bad_row);
        drain(&pipeline).await
    };
    assert_refused(run(&locked, OnBadRow::Skip).await, &["403"]);
    assert_refused(run(&server, OnBadRow::Fail).await, &["bad row", "422"]);
    let earlier = requests(&server).await.len();
    run(&server, OnBadRow::Skip).await?;
    let taken = bodies(&server).await.into_iter().skip(earlier).filter(|body| !is_bad(body));
    let taken: Value = taken.flat_map(|body| serde_json::from_str::<Vec<Value>>(&body).unwrap()).collect();
    assert_eq!(taken, numbered((0..100).filter(|n| *n != 13)));
    Ok(())
}

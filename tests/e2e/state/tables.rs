//! What each kind of operator shows.

use super::*;

#[tokio::test]
async fn every_operator_of_sql_shows_its_state() -> Result<()> {
    let expected: [&[&str]; 7] = [
        &["k count count_DISTINCT_v median_v sum_v", "x 2 2 2.0 4", "y 1 1 5.0 5"],
        &["k", "x", "y"],
        &["k expires_at", "x 01:01.000001", "y 01:12.000001"],
        &[
            "k window_start window_end sum_v",
            "x 00:00 00:20 4",
            "x 1969-12-31T23:59:50 00:10 4",
            "y 00:00 00:20 5",
            "y 00:10 00:30 5",
        ],
        &["k window_start window_end max_v", "x 00:01 00:09 3", "y 00:12 00:17 5"],
        &["k latest_time count_1m sum_v_2s var_pop_v_1m", "x 00:04 2 3 1.0", "y 00:12 1 5 0.0"],
        &[
            "k ts v matched expires_at",
            "x 00:01 1 true 00:11.000001",
            "x 00:04 3 false 00:14.000001",
            "y 00:12 5 false 00:22.000001",
        ],
    ];
    let mut shown = Vec::new();
    for (name, query) in QUERIES {
        shown.push(table(&fed(Release::of(Some(query)).pipeline()?).await?, name).await?);
    }
    assert_eq!(shown, expected);
    Ok(())
}

#[tokio::test]
async fn a_join_shows_its_right_side_too() -> Result<()> {
    let state = fed(Release::of(Some(QUERIES[6].1)).pipeline()?).await?.state().await?;
    assert_eq!(rows(&state, "SELECT k, v FROM join_1_right WHERE matched").await?, ["k v", "x 3"]);
    Ok(())
}

#[tokio::test]
async fn a_handler_shows_each_variable_and_its_timers() -> Result<()> {
    let test = fed(Release::of(None).pipeline()?).await?;
    assert_eq!(
        table(&test, "handler_1_all").await?,
        ["k position value written_at expires_at", "x 1 1 00:00 00:30", "x 2 3 00:00 00:30", "y 1 5 00:00 00:30"]
    );
    assert_eq!(
        table(&test, "handler_1_sizes").await?,
        [
            "k map_key value written_at",
            r#"x 1 "Small" 00:00"#,
            r#"x 3 {"Large":{"by":1}} 00:00"#,
            r#"y 5 {"Large":{"by":3}} 00:00"#
        ]
    );
    assert_eq!(
        table(&test, "handler_1_timers").await?,
        [
            "k kind due_at",
            "x event time 00:04",
            "x processing time 00:20",
            "y event time 00:12",
            "y processing time 00:20"
        ]
    );
    let query = "SELECT k, value.ts AS ts FROM handler_1_last WHERE value.v = 3";
    assert_eq!(rows(&test.state().await?, query).await?, ["k ts", "x 00:04"]);
    Ok(())
}

#[tokio::test]
async fn state_with_no_keys_is_an_empty_table_with_its_columns() -> Result<()> {
    for (name, query) in QUERIES.map(|(name, query)| (name, Some(query))).into_iter().chain([("handler_1_last", None)])
    {
        let test = TestRun::start(Release::of(query).pipeline()?).await?;
        assert_eq!(rows(&test.state().await?, &format!("SELECT k FROM {name}")).await?, ["k"]);
    }
    Ok(())
}

#[tokio::test]
async fn each_flow_has_its_own_tables_and_a_ttl_shows_when_a_group_expires() -> Result<()> {
    let mut pipeline = Release::of(Some(QUERIES[0].1)).pipeline()?;
    let total = pipeline.sql("SELECT sum(v) AS total FROM events")?;
    pipeline.update_flow("grand-total", "out", total).state_ttl(Duration::from_secs(9));
    let test = fed(pipeline).await?;
    assert_eq!(table(&test, r#""grand-total".aggregate_1"#).await?, ["expires_at sum_v", "00:09 9"]);
    assert_eq!(table(&test, "flow.aggregate_1").await?.len(), 3);
    assert_has(&table(&test, "aggregate_1").await.unwrap_err().to_string(), "flow.aggregate_1");
    Ok(())
}

#[tokio::test]
async fn the_listing_has_positions_watermarks_and_sizes() -> Result<()> {
    let state =
        fed(Release { delay: "2 seconds", ..Release::of(Some(QUERIES[3].1)) }.pipeline()?).await?.state().await?;
    let listing = state.to_string();
    assert_has(&listing, "source input\n    memory, partition 0: next offset 3, watermark 1970-01-01T00:00:10Z");
    assert_has(&listing, "holds key (k STRING), windows of 20s every 10s by ts");
    assert_has(
        &listing,
        "table window_1 (k STRING, window_start TIMESTAMP, window_end TIMESTAMP, sum_v BIGINT): 3 rows",
    );
    let operator = &state.flows[0].operators[0];
    assert_eq!((&*operator.name, operator.keys, operator.watermark), ("window-1", 2, Some(Timestamp::from_secs(10))));
    assert!(operator.bytes > 0);
    Ok(())
}

//! Who is told the secrets, and who is not.

use std::sync::atomic::{AtomicUsize, Ordering};

use swiftwater_tests::Folder;
use wiremock::matchers::{basic_auth, bearer_token, body_string};

use super::*;

const SECRET: &str = "dummy-http-secret";

/// Refuses every request, and quotes it.
fn echo(request: &Request) -> ResponseTemplate {
    let values: Vec<_> = request.headers.values().map(|value| value.to_str().unwrap()).collect();
    ResponseTemplate::new(401).set_body_string(format!("{} {values:?}", request.url))
}

#[tokio::test]
async fn each_way_of_signing_in_works_and_is_never_shown() -> Result<()> {
    let (server, stranger) = (serving(echo).await, serving(echo).await);
    for known in
        [Mock::given(bearer_token(SECRET)), Mock::given(basic_auth("me", SECRET)), Mock::given(header("x-key", SECRET))]
    {
        known.respond_with(ok(numbered([1]))).mount(&server).await;
    }
    let ways: [fn(Http) -> Http; 3] = [
        |http| http.bearer_token(format!("{SECRET}\n")),
        |http| http.basic_login("me", SECRET),
        |http| http.header("X-Key", SECRET),
    ];
    for way in ways {
        assert_eq!(rows(way(Http::new(server.uri()))).await?, numbered([1]));
        let hook = Http::new(format!("{}/dummy-path-secret?key=dummy-query-secret", stranger.uri()));
        let error = assert_refused(rows(way(hook)).await, &["401", "***", "check the credentials"]);
        assert!(!error.contains("dummy") && !error.contains("bWU6"), "{error}");
    }
    let table = Http::new(server.uri());
    assert_refused(rows(table.clone().header("X-Key", "a\r\nX-Admin: 1")).await, &["line break"]);
    assert_refused(rows(table.bearer_token(SECRET).basic_login("me", SECRET)).await, &["only one of"]);
    Ok(())
}

/// Making a sink connects to nothing.
#[test]
fn secrets_need_tls() {
    use swiftwater::connectors::IntoSink;
    let sink = Http::new("http://service.invalid").bearer_token(SECRET);
    assert_refused(sink.clone().into_sink(), &["in the clear"]);
    assert!(sink.option("allowInsecureHttp", true).into_sink().is_ok());
}

#[tokio::test]
async fn an_oauth_token_is_reused_until_it_is_refused() -> Result<()> {
    let (server, issuer, issued) = (serving(echo).await, serving(echo).await, AtomicUsize::new(0));
    Mock::given(basic_auth("shop", SECRET))
        .and(body_string("grant_type=client_credentials&scope=read+write"))
        .respond_with(move |_: &Request| {
            ok(json!({"access_token": format!("token-{}", issued.fetch_add(1, Ordering::Relaxed))}))
        })
        .mount(&issuer)
        .await;
    Mock::given(bearer_token("token-1")).respond_with(ok(numbered([1]))).mount(&server).await;
    let table = Http::new(server.uri()).oauth(issuer.uri(), "shop", SECRET).option("oauth_scope", "read write");
    assert_eq!(rows(table.clone()).await?, numbered([1]));
    assert_eq!(requests(&issuer).await.len(), 2);
    assert!(!assert_refused(rows(table).await, &["401"]).contains("token-"));
    Ok(())
}

#[tokio::test]
async fn redirects_and_links_take_no_secret_to_another_server() -> Result<()> {
    let other = serving(ok(numbered([2]))).await;
    let link = format!("<{}>; rel=next", other.uri());
    for (answer, expected) in
        [(redirect(302, &other.uri()), 2..3), (ok(numbered([1])).insert_header("link", link), 1..3)]
    {
        let server = serving(redirect(301, "/moved")).await;
        Mock::given(path("/moved")).and(bearer_token(SECRET)).respond_with(answer).mount(&server).await;
        let (table, before) =
            (Http::new(server.uri()).bearer_token(SECRET).header("X-Key", SECRET), requests(&other).await.len());
        assert_refused(rows(table.clone()).await, &[&other.uri(), "followOtherHosts"]);
        assert_eq!(requests(&other).await.len(), before);
        assert_eq!(rows(table.option("followOtherHosts", true)).await?, numbered(expected));
    }
    for request in requests(&other).await {
        assert!(!request.headers.contains_key("authorization") && !request.headers.contains_key("x-key"));
    }
    Ok(())
}

#[tokio::test]
async fn a_named_connection_has_databricks_options() -> Result<()> {
    let (server, folder) = (serving(echo).await, Folder::new("connections"));
    Mock::given(path("/v1/shops")).and(bearer_token(SECRET)).respond_with(ok(numbered([1]))).mount(&server).await;
    let (host, port) = (server.address().ip(), server.address().port());
    let text = format!(
        "[api]\nformat = 'http'\nhost = 'http://{host}'\nport = {port}\nbase_path = '/v1'\nbearer_token = '{SECRET}'"
    );
    let api = Pipeline::new("web").connections(folder.write("connections.toml", text)).connection("api");
    assert_eq!(rows(api.clone().option("requestPath", "shops")).await?, numbered([1]));
    for (option, value) in [("followOtherHosts", "true"), ("allowInsecureHttp", "true"), ("requestPath", "../admin")] {
        assert_refused(rows(api.clone().option(option, value)).await, &["cannot go with connection"]);
    }
    Ok(())
}

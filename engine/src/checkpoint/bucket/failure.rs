//! Says what went wrong with an object store, and whether it may pass.
//!
//! The library's own messages are not shown. They hold the request's URL and the server's whole answer, and S3 answers
//! a bad signature with the access key and the session token.

use crate::Error;

/// The library keeps its error type for this private.
const BEFORE_STATUS: &str = "non-2xx status code: ";

const SETTINGS: &str = "check the bucket, and the credentials, region and endpoint in the environment";

pub fn of_request(error: &object_store::Error) -> Error {
    let cause = root_cause(error);
    if let Some((_, answer)) = cause.split_once(BEFORE_STATUS) {
        return of_answer(answer);
    }
    let is_hopeless = ["scheme is not allowed", "redirect without LOCATION", "invalid peer certificate"];
    if !matches!(error, object_store::Error::Generic { .. }) || is_hopeless.iter().any(|words| cause.contains(words)) {
        return of_settings(error);
    }
    Error::unavailable(without_secrets(cause, std::env::vars_os()))
}

pub fn of_settings(error: &object_store::Error) -> Error {
    Error::external(without_secrets(root_cause(error), std::env::vars_os())).with_help(SETTINGS)
}

/// `answer` is such as `403 Forbidden: <Error><Code>AccessDenied</Code>...`.
fn of_answer(answer: &str) -> Error {
    let (status, body) = answer.split_once(':').unwrap_or((answer, ""));
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
    let message = format!("the store answered {status}{}", code.map(|code| format!(" ({code})")).unwrap_or_default());
    match (status.get(..3).and_then(|number| number.parse().ok()), code) {
        (Some(501), _) => Error::external(message).with_help("the store must have conditional writes"),
        (Some(408 | 429 | 500..), _) | (_, Some("RequestTimeout")) => Error::unavailable(message),
        _ => Error::external(message).with_help(SETTINGS),
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

fn without_secrets<T: AsRef<std::ffi::OsStr>>(text: String, variables: impl IntoIterator<Item = (T, T)>) -> String {
    variables.into_iter().fold(text, |text, (name, value)| {
        let (name, value) = (name.as_ref().to_string_lossy(), value.as_ref().to_string_lossy());
        let is_ours = ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|start| name.starts_with(start));
        let is_secret = is_ours && ["KEY", "SECRET", "TOKEN"].iter().any(|word| name.contains(word));
        if is_secret && !value.is_empty() { text.replace(&*value, &format!("${name}")) } else { text }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn an_answer_is_cut_down_to_its_status_and_code() {
        let error = of_answer("400 Bad Request: <Error><Code>ExpiredToken</Code><Token-0>hush</Token-0></Error>");
        assert_eq!(error.message(), "the store answered 400 Bad Request (ExpiredToken)");
    }

    #[test]
    fn only_a_busy_or_broken_store_is_worth_another_try() {
        let may_pass = |answer| of_answer(answer).kind() == ErrorKind::Unavailable;
        assert!(
            ["503 Service Unavailable: ", "429 Too Many Requests: ", "507 Insufficient Storage"]
                .into_iter()
                .all(may_pass)
        );
        assert!(!["403 Forbidden: ", "404 Not Found: ", "501 Not Implemented: "].into_iter().any(may_pass));
    }

    #[test]
    fn a_secret_is_replaced_by_its_variables_name() {
        let variables = [("AZURE_STORAGE_SAS_KEY", "hush"), ("AWS_REGION", "bad"), ("AWS_SESSION_TOKEN", "")];
        assert_eq!(without_secrets("bad pair: hush".into(), variables), "bad pair: $AZURE_STORAGE_SAS_KEY");
    }
}

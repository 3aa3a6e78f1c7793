//! A driver's messages may quote its options, so the secret ones are struck out.

use std::cmp::Reverse;
use std::sync::LazyLock;

use adbc_core::error::Status;
use percent_encoding::percent_decode_str;
use regex::Regex;
use swiftwater_engine::Error;

const SECRET_WORDS: [&str; 6] = ["pass", "pwd", "secret", "token", "key", "credentials"];
/// Striking out a shorter piece of a password would garble the message.
const SHORTEST_PIECE: usize = 3;

/// The password in `scheme://user:password@host`, and the value in `password=value`.
static IN_URI: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let named = format!(r"(?i)(?:{})\w*\s*=\s*('[^']*'|[^&;\s]+)", SECRET_WORDS.join("|"));
    [r"^(?:[\w+:]+://)?[^:/]*:(.*)@", &named].map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

/// The longest come first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub fn among(options: &[(String, String)]) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in options {
            if SECRET_WORDS.iter().any(|word| name.contains(word)) {
                secrets.push(value.clone());
            }
            for found in IN_URI.iter().flat_map(|pattern| pattern.captures_iter(value)) {
                // A driver that misreads a URI takes a piece of its password for the host or the port.
                let pieces = found[1].split(|sign: char| !sign.is_alphanumeric());
                secrets.extend(pieces.filter(|piece| piece.len() >= SHORTEST_PIECE).map(str::to_owned));
                secrets.extend([found[1].to_owned(), percent_decode_str(&found[1]).decode_utf8_lossy().into_owned()]);
            }
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    pub fn failure(&self, error: adbc_core::error::Error) -> Error {
        let message = self.0.iter().fold(error.message, |message, secret| message.replace(secret, "***"));
        match error.status {
            Status::IO | Status::Timeout => Error::unavailable(message.trim()),
            _ => Error::external(message.trim()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: &str, value: &str, message: &str) -> String {
        let error = adbc_core::error::Error::with_message_and_status(message, Status::InvalidArguments);
        Secrets::among(&[(name.to_owned(), value.to_owned())]).failure(error).to_string()
    }

    #[test]
    fn a_secret_is_struck_out_however_it_was_given() {
        assert_eq!(shown("password", "hunter2", "bad hunter2!"), "bad ***!");
        assert_eq!(shown("uri", "pg://ann:o%20k@db/x", "`o%20k` or `o k` for ann"), "`***` or `***` for ann");
        assert_eq!(shown("uri", "pg://ann:one@two@db/x", "no host two@db"), "no host ***@db");
        assert_eq!(shown("uri", "ann:hunter2@account/db", "bad ann:hunter2@account"), "bad ann:***@account");
        assert_eq!(shown("uri", "host=db Password = 'a b' port=1", "near 'a b' at db"), "near *** at db");
        assert_eq!(shown("uri", "pg://db:5432/x?user=ann", "db:5432 refused ann"), "db:5432 refused ann");
    }
}

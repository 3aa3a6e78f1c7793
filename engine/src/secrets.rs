//! Secrets that errors, plans and reports never show.
//!
//! A connector takes care not to quote one, but a server's answer or a driver's message may. So the process keeps one
//! list of them, and those texts pass through [`mask`].

use std::cmp::Reverse;

use parking_lot::RwLock;

/// A shorter one would match ordinary words and numbers.
const SHORTEST: usize = 4;
/// One of this length is no part of an ordinary word, so it is masked inside words too.
const DISTINCT: usize = 12;

/// The longest come first, since one may hold another.
static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Masks `secret` from now on.
pub fn hide(secret: &str) {
    let (secret, mut secrets) = (secret.trim(), SECRETS.write());
    if secret.len() >= SHORTEST && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.to_owned());
        secrets.sort_by_key(|secret| Reverse(secret.len()));
    }
}

/// Puts `…` in the place of each secret.
pub fn mask(text: impl ToString) -> String {
    let mut text = text.to_string();
    for secret in SECRETS.read().iter() {
        let places: Vec<_> = text.rmatch_indices(secret.as_str()).map(|(at, _)| at..at + secret.len()).collect();
        for place in places {
            let is_in_word = text[..place.start].ends_with(char::is_alphanumeric)
                || text[place.end..].starts_with(char::is_alphanumeric);
            if secret.len() >= DISTINCT || !is_in_word {
                text.replace_range(place, "…");
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn a_short_secret_is_masked_as_a_word_and_a_long_one_anywhere() {
        ["quince", "quince-and-medlar", "qm"].into_iter().for_each(hide);
        assert_eq!(mask("quince, quinces, qm, Bearer%20quince-and-medlar:quince"), "…, quinces, qm, Bearer%20…:…");
        let error = Error::external("quince").with_help("quince").context("quince");
        assert_eq!(error.to_string(), "…: …\n  help: …");
    }
}

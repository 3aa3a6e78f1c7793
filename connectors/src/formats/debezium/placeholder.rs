//! What Debezium sends in the place of a large value that an update left alone.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem::Finder;

const TEXT: &str = "__debezium_unavailable_value";
/// Made from the text, for an array of UUIDs.
const UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// An array of numbers gets one for each byte of the text.
static SPELLINGS: LazyLock<[Finder; 5]> = LazyLock::new(|| {
    let numbers = |fraction: &str| Vec::from_iter(TEXT.bytes().map(|byte| format!("{byte}{fraction}"))).join(",");
    [TEXT.into(), UUID.into(), BASE64_STANDARD.encode(TEXT), numbers(""), numbers(".0")]
        .map(|spelling: String| Finder::new(&spelling).into_owned())
});

pub(super) fn occurs_in(json: &[u8]) -> bool {
    SPELLINGS.iter().any(|spelling| spelling.find(json).is_some())
}

/// Whether a value holds nothing else: alone, in an array, or as both sides of an `hstore`'s pair.
pub(super) fn fills(value: &[u8]) -> bool {
    let mut parts = value.split(|byte| br#""\[]{}:"#.contains(byte)).filter(|part| !part.is_empty());
    occurs_in(value) && parts.all(|part| SPELLINGS.iter().any(|spelling| spelling.needle() == part))
}

//! Finds values in a JSON body, and leaves them as text so that no number loses a digit.

use std::collections::HashMap;
use std::fmt;

use serde_json::value::RawValue;
use swiftwater_engine::{Error, Result};

/// Keys with dots between them, or a JSON pointer.
pub struct FieldPath {
    written: String,
    pub keys: Vec<String>,
}

impl FieldPath {
    pub fn new(text: &str) -> Self {
        let keys = match text.trim().strip_prefix('/') {
            Some(pointer) => pointer.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect(),
            None => text.trim().split('.').map(str::to_owned).collect(),
        };
        Self { written: text.trim().to_owned(), keys }
    }

    pub fn find<'a>(&self, root: &'a RawValue) -> Option<&'a RawValue> {
        self.keys.iter().try_fold(root, |value, key| match elements(value) {
            Some(elements) => elements.get(key.parse::<usize>().ok()?).copied(),
            None => serde_json::from_str::<HashMap<String, &RawValue>>(value.get()).ok()?.remove(key),
        })
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// One, or several as in JSON lines.
pub fn documents(text: &str) -> Result<Vec<&RawValue>> {
    let documents = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>();
    documents.map_err(|cause| {
        Error::external(format!("it is not JSON: {cause}")).with_help("check `url`, or set `valueFormat = \"csv\"`")
    })
}

/// `None` unless it is an array.
pub fn elements(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

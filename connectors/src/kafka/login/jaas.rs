//! Reads `MODULE required name="value" ...;`. No error quotes the text: with a stray quote, any part may be a secret.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use swiftwater_engine::{Error, Result};

const OPTION: &str = r#"([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))"#;

/// Space, or the backslash that continues a line of a `.properties` file.
const GAP: &str = r"(?:\s|\\\r?\n)";

static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    let flag = "(?i:required|requisite|sufficient|optional)";
    Regex::new(&format!(r"^{GAP}*([\w.$]+){GAP}+{flag}((?:{GAP}+{OPTION})*){GAP}*;?\s*$")).expect("a sound pattern")
});

#[derive(Default)]
pub(super) struct Jaas {
    pub module: String,
    options: BTreeMap<String, String>,
}

impl Jaas {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let entry = ENTRY.captures(text).ok_or_else(|| {
            Error::invalid("it is not one login module with its options")
                .with_help(r#"write `PlainLoginModule required username="..." password="...";`"#)
        })?;
        let option = |found: Captures| {
            let value = found.iter().skip(2).flatten().next().map_or("", |value| value.as_str());
            (found[1].to_owned(), unescape(value))
        };
        let options = Regex::new(OPTION).expect("a sound pattern").captures_iter(&entry[2]).map(option).collect();
        Ok(Self { module: simple_name(&entry[1]).to_owned(), options })
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.options.remove(name)
    }

    /// Refuses the options that nothing took.
    pub(super) fn finish(self) -> Result<()> {
        match self.options.keys().next().map(String::as_str) {
            None => Ok(()),
            Some("awsProfileName") => Err(Error::invalid("AWS profiles are not read")
                .with_help("export the profile's keys, or set `awsAccessKey` and `awsSecretKey`")),
            Some(_) => Err(Error::invalid(format!("`{}` has an option that is not supported", self.module))
                .with_help("keep only those that name a user, a client or a role, and its secret or scope")),
        }
    }
}

/// Without its package, which shading changes.
pub(super) fn simple_name(class: &str) -> &str {
    class.trim().rsplit('.').next().unwrap_or_default()
}

fn unescape(text: &str) -> String {
    let mut letters = text.chars();
    let next = || match letters.next()? {
        '\\' => letters.next().map(|letter| match letter {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }),
        letter => Some(letter),
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_what_their_quotes_hold() {
        let text =
            "kafkashaded.a.PlainLoginModule Required\r\n a = \"Endpoint=sb://x/;Key=\\\"k\\\\\" b='it\"s' c=bare ;\n";
        let jaas = Jaas::parse(text).unwrap();
        assert_eq!(jaas.module, "PlainLoginModule");
        assert_eq!(Vec::from_iter(jaas.options.values()), [r#"Endpoint=sb://x/;Key="k\"#, "it\"s", "bare"]);
    }

    #[test]
    fn anything_but_one_whole_entry_is_refused() {
        for text in ["", "Module", r#"Module required a="b;"#, r#"Module required a="b"c";"#, "A required; B required;"]
        {
            assert!(Jaas::parse(text).is_err(), "{text}");
        }
    }
}

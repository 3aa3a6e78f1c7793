//! Java's trust stores and key stores. librdkafka reads PEM, and a key store in PKCS #12, but no JKS.

use std::path::Path;

use swiftwater_engine::{Error, Result};

use super::{Written, blame, rename};

const TRUST_STORE: &str = "ssl.truststore.location";
const KEY_STORE: &str = "ssl.keystore.location";

const INLINE: [(&str, &str); 3] = [
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
];

pub(super) fn translate(written: &mut Written) -> Result<()> {
    let inline =
        INLINE.map(|(theirs, ours)| written.remove(theirs).map_or(Ok(()), |pem| rename(written, theirs, ours, pem)));
    // Java's way to leave the broker's name unchecked.
    if let Some(algorithm) = written.get_mut("ssl.endpoint.identification.algorithm").filter(|name| name.is_empty()) {
        "none".clone_into(algorithm);
    }
    Error::all(inline.into_iter().chain([trust_store(written), key_store(written)]).filter_map(Result::err))
}

fn trust_store(written: &mut Written) -> Result<()> {
    let kind = written.remove("ssl.truststore.type");
    // It only guards a store against changes, and PEM has none.
    written.remove("ssl.truststore.password");
    let Some(path) = written.remove(TRUST_STORE) else { return Ok(()) };
    if matches!(&*kind_of(kind, &path), "pem" | "crt" | "cer") {
        return rename(written, TRUST_STORE, "ssl.ca.location", path);
    }
    let help = "export it with `keytool -list -rfc -keystore STORE > ca.pem`, and set `kafka.ssl.ca.location` to that";
    Err(blame(TRUST_STORE, Error::invalid("only a trust store in PEM can be read").with_help(help)))
}

fn key_store(written: &mut Written) -> Result<()> {
    let kind = written.remove("ssl.keystore.type");
    let Some(path) = written.get(KEY_STORE).cloned() else { return Ok(()) };
    match &*kind_of(kind, &path) {
        "pem" => {
            written.remove(KEY_STORE);
            rename(written, KEY_STORE, "ssl.key.location", path.clone())?;
            rename(written, KEY_STORE, "ssl.certificate.location", path)
        }
        "jks" | "jceks" => {
            let help = "convert it with `keytool -importkeystore -deststoretype PKCS12`, or set \
                        `kafka.ssl.certificate.location` and `kafka.ssl.key.location` to PEM files";
            Err(blame(KEY_STORE, Error::invalid("only a key store in PKCS #12 or PEM can be read").with_help(help)))
        }
        _ => Ok(()),
    }
}

/// The stated type, or else the file's extension.
fn kind_of(stated: Option<String>, path: &str) -> String {
    let extension = || Path::new(path).extension().unwrap_or_default().to_string_lossy().into_owned();
    stated.unwrap_or_else(extension).trim().to_ascii_lowercase()
}

//! Programs from conda-forge, which micromamba fetches the first time that they are needed.

use std::path::Path;
use std::process::Command;

use crate::find_program;

/// Installs `package` in the new folder `home`.
pub(crate) fn fetch(package: &str, home: &Path) {
    let remedy = format!("It fetches `{package}` for the tests.");
    let output = Command::new(find_program("micromamba", &[], &remedy))
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(home)
        .arg(package)
        .output()
        .expect("start micromamba");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "micromamba could not fetch `{package}`:\n{log}");
}

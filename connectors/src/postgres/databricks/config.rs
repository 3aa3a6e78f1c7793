//! Which workspace to call and as whom: from options, the environment or a profile, by the rules of Databricks' SDKs.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use ini::Ini;
use secrecy::SecretString;
use swiftwater_engine::{Error, Result};
use url::Url;

use crate::net::safe_url;
use crate::postgres::Environment;
use crate::{OptionReader, suggest};

const PREFIX: &str = "databricks.";

/// An option and its variable. Without its prefix, the option is a profile's key.
const FIELDS: [(&str, &str); 9] = [
    ("databricks.host", "DATABRICKS_HOST"),
    ("databricks.token", "DATABRICKS_TOKEN"),
    ("databricks.client_id", "DATABRICKS_CLIENT_ID"),
    ("databricks.client_secret", "DATABRICKS_CLIENT_SECRET"),
    ("databricks.auth_type", "DATABRICKS_AUTH_TYPE"),
    ("databricks.workspace_id", "DATABRICKS_WORKSPACE_ID"),
    ("databricks.discovery_url", "DATABRICKS_DISCOVERY_URL"),
    ("databricks.profile", "DATABRICKS_CONFIG_PROFILE"),
    ("databricks.config_file", "DATABRICKS_CONFIG_FILE"),
];

type Fields = HashMap<String, String>;

pub struct WorkspaceConfig {
    pub host: Url,
    pub identity: Identity,
    pub workspace_id: Option<String>,
    pub discovery_url: Option<Url>,
}

pub enum Identity {
    Token(SecretString),
    ServicePrincipal { client_id: String, secret: SecretString },
}

impl WorkspaceConfig {
    pub fn read(reader: &mut OptionReader, environment: Environment) -> Result<Self> {
        let mut fields = Fields::new();
        for (option, variable) in FIELDS {
            let value = reader.text(option).or_else(|| environment(variable));
            fields.extend(value.map(|value| (option[PREFIX.len()..].to_owned(), value.trim().to_owned())));
        }
        let configured = ["host", "token", "client_id", "client_secret"].iter().any(|key| fields.contains_key(*key));
        if fields.contains_key("profile") || !configured {
            let given = std::mem::take(&mut fields);
            fields = read_profile(&given, environment)?;
            fields.extend(given);
        }
        let host = fields.get("host").ok_or_else(|| {
            Error::invalid("no Databricks workspace is named")
                .with_help("set DATABRICKS_HOST or `databricks.host`, or name a profile in `databricks.profile`")
        })?;
        let host = if host.contains("://") { safe_url(host) } else { safe_url(&format!("https://{host}")) };
        Ok(Self {
            host: host.map_err(|error| error.context("the Databricks workspace").for_option("databricks.host"))?,
            discovery_url: fields.get("discovery_url").map(|url| safe_url(url)).transpose()?,
            workspace_id: fields.remove("workspace_id"),
            identity: identity(fields)?,
        })
    }
}

fn identity(mut fields: Fields) -> Result<Identity> {
    let [method, token, client_id, secret] =
        ["auth_type", "token", "client_id", "client_secret"].map(|key| fields.remove(key));
    match (method.as_deref(), token, client_id, secret) {
        (None, Some(token), None, None) | (Some("pat"), Some(token), ..) => Ok(Identity::Token(token.into())),
        (None, None, Some(client_id), Some(secret)) | (Some("oauth-m2m"), _, Some(client_id), Some(secret)) => {
            Ok(Identity::ServicePrincipal { client_id, secret: secret.into() })
        }
        (None, Some(_), ..) => Err(Error::invalid("both a Databricks token and a service principal are set")
            .with_help("remove one, or set DATABRICKS_AUTH_TYPE to `pat` or `oauth-m2m`")),
        (None | Some("pat" | "oauth-m2m"), ..) => Err(Error::invalid("the Databricks credentials are missing")
            .with_help("set DATABRICKS_TOKEN, or both DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET")),
        (Some(other), ..) => Err(Error::invalid(format!("the Databricks auth type `{other}` is not supported"))
            .with_help("use `pat` or `oauth-m2m`")),
    }
}

fn read_profile(given: &Fields, environment: Environment) -> Result<Fields> {
    let path = given.get("config_file").map_or("~/.databrickscfg", String::as_str);
    let path = match path.strip_prefix("~/").zip(environment("HOME")) {
        Some((in_home, home)) => PathBuf::from(home).join(in_home),
        None => PathBuf::from(path),
    };
    let unusable = |cause: String| Error::invalid(format!("cannot use {}: {cause}", path.display()));
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Fields::new()),
        read => read.map_err(|error| unusable(error.to_string()))?,
    };
    let file =
        Ini::load_from_str_noescape(&text).map_err(|error| unusable(format!("line {} is not INI", error.line)))?;
    let named = given.get("profile").map(String::as_str).or(file.get_from(Some("__settings__"), "default_profile"));
    let Some(profile) = file.section(Some(named.unwrap_or("DEFAULT"))) else {
        let Some(name) = named else { return Ok(Fields::new()) };
        let error = unusable(format!("it has no profile `{name}`")).for_option("databricks.profile");
        return Err(error.with_help(suggest(name, file.sections().flatten())));
    };
    let entries = profile.iter().filter(|(_, value)| !value.is_empty());
    Ok(entries.map(|(key, value)| (key.to_lowercase(), value.to_owned())).collect())
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;
    use crate::Options;

    const PROFILES: &str = "[DEFAULT]\nhost = default.invalid\ntoken = of-default\n\
        [robot]\nhost = https://robot.invalid:8443/path?o=1\nclient_id = id\nclient_secret = of-robot\n\
        [bare]\nhost = bare.invalid\n";

    /// The workspace and its secret, or the error.
    fn resolve(file: &str, options: &[(&str, &str)], variables: &[(&str, &str)]) -> String {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(".databrickscfg"), file).unwrap();
        let environment = |name: &str| match name {
            "HOME" => Some(home.path().display().to_string()),
            _ => variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string()),
        };
        match WorkspaceConfig::read(&mut options.iter().copied().collect::<Options>().reader(), &environment) {
            Ok(WorkspaceConfig { host, identity, .. }) => {
                let (Identity::Token(secret) | Identity::ServicePrincipal { secret, .. }) = identity;
                format!("{} {}", host.origin().ascii_serialization(), secret.expose_secret())
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_profile_is_the_named_one_or_the_files_choice_or_default() {
        let robot = "https://robot.invalid:8443 of-robot";
        assert_eq!(resolve(PROFILES, &[], &[]), "https://default.invalid of-default");
        assert_eq!(resolve(PROFILES, &[], &[("DATABRICKS_CONFIG_PROFILE", "robot")]), robot);
        assert_eq!(resolve(&format!("{PROFILES}[__settings__]\ndefault_profile = robot"), &[], &[]), robot);
        assert!(resolve(PROFILES, &[("databricks.profile", "robbot")], &[]).contains("did you mean `robot`?"));
    }

    #[test]
    fn options_come_before_variables_and_variables_before_the_profile() {
        let options = [("databricks.profile", "DEFAULT"), ("databricks.token", "of-option")];
        let variables = [("DATABRICKS_TOKEN", "of-variable"), ("DATABRICKS_HOST", "variable.invalid")];
        assert_eq!(resolve(PROFILES, &options, &variables), "https://variable.invalid of-option");
    }

    #[test]
    fn the_default_profiles_token_never_goes_to_another_host() {
        for option in [("databricks.host", "other.invalid"), ("databricks.profile", "bare")] {
            assert!(resolve(PROFILES, &[option], &[]).contains("credentials are missing"));
        }
    }

    #[test]
    fn two_kinds_of_credential_need_an_auth_type() {
        let options = [("databricks.profile", "robot"), ("databricks.token", "personal")];
        assert!(resolve(PROFILES, &options, &[]).contains("both"));
        assert!(resolve(PROFILES, &options, &[("DATABRICKS_AUTH_TYPE", "pat")]).ends_with("personal"));
        assert!(resolve(PROFILES, &options, &[("DATABRICKS_AUTH_TYPE", "azure-cli")]).contains("not supported"));
    }

    #[test]
    fn plain_http_is_refused_beyond_this_machine() {
        let options = [("databricks.host", "http://workspace.invalid"), ("databricks.token", "dummy")];
        assert!(resolve("", &options, &[]).contains("https"));
    }
}

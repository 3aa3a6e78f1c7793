//! `init --from-topic`: a pipeline file that prints a topic, with a schema proposed from its messages.

use std::path::Path;

use swiftwater_connectors::IntoSource;
use swiftwater_connectors::formats::{JsonSample, ProposedColumn};
use swiftwater_connectors::kafka::Kafka;
use swiftwater_engine::{Error, Result};

use super::quoted;
use super::sample::sample;
use crate::file::{anchor_path, expand};

/// Words in the names of those settings of librdkafka that hold secrets.
const SECRET_WORDS: [&str; 5] = ["password", "passphrase", "secret", "key.pem", "oauthbearer.config"];

const REJECTS: &str = r#"deadLetter = "rejects"

[sinks.rejects]
format = "console"
"#;

#[derive(clap::Args)]
pub(super) struct TopicFlags {
    /// Read this Kafka topic, with a schema proposed from a sample of its JSON messages
    #[arg(long, value_name = "TOPIC")]
    from_topic: Option<String>,
    /// The topic's cluster
    #[arg(long, value_name = "HOST:PORT", default_value = "localhost:9092", requires = "from_topic")]
    brokers: String,
    /// A setting for the connection, such as kafka.security.protocol=SSL. May be repeated
    #[arg(long = "option", value_name = "NAME=VALUE", requires = "from_topic")]
    options: Vec<String>,
}

/// The sampled messages that are not JSON objects.
#[derive(Default)]
struct Misfits {
    count: usize,
    first_reason: Option<String>,
}

impl TopicFlags {
    /// The file's text, if a topic was named.
    pub(super) async fn propose(&self, pipeline: &str) -> Result<Option<String>> {
        let Some(topic) = &self.from_topic else { return Ok(None) };
        let mut options = vec![("kafka.bootstrap.servers".to_owned(), self.brokers.clone())];
        options.extend(self.options.iter().map(|option| setting(option)).collect::<Result<Vec<_>>>()?);
        options.push(("subscribe".to_owned(), topic.clone()));
        let kafka = options.iter().try_fold(Kafka::new(""), |kafka, (name, value)| {
            expand(value, |reference| reference.look_up()).map(|value| kafka.option(name, value))
        })?;

        let (mut objects, mut misfits) = (JsonSample::default(), Misfits::default());
        sample(kafka.clone(), |value| {
            let added = value.ok_or("it is a tombstone".to_owned());
            if let Err(reason) = added.and_then(|value| objects.add(value).map_err(|cause| cause.to_string())) {
                misfits.count += 1;
                misfits.first_reason.get_or_insert(reason);
            }
        })
        .await?;
        let (schema, remarks) =
            schema(&objects, &misfits, &kafka).map_err(|e| e.context(format!("topic `{topic}`")))?;
        Ok(Some(file(pipeline, &options, &schema, &remarks, misfits.count > 0)))
    }
}

/// An option as the file will have it.
fn setting(option: &str) -> Result<(String, String)> {
    let is_name = |name: &str| {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        name.starts_with("kafka.") && name != "kafka.bootstrap.servers" && name.split('.').all(is_word)
    };
    let Some((name, value)) = option.split_once('=').filter(|(name, _)| is_name(name)) else {
        return Err(Error::invalid("`--option` takes a setting of the Kafka client, other than its brokers")
            .with_help("write it as `--option kafka.security.protocol=SSL`"));
    };
    if value.starts_with("${") {
        return Ok((name.to_owned(), value.to_owned()));
    }
    if SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word)) {
        return Err(Error::invalid(format!("`{name}` is a secret, and would be written to the file"))
            .with_help(format!("put it in an environment variable, and write `--option '{name}=${{VARIABLE}}'`")));
    }
    // The file may be in another folder.
    let here = std::path::absolute(Path::new(".")).map_err(Error::external)?;
    Ok((name.to_owned(), anchor_path(name, value.to_owned(), &here)))
}

/// The schema, and what its reader should know.
fn schema(objects: &JsonSample, misfits: &Misfits, kafka: &Kafka) -> Result<(String, Vec<String>)> {
    let mut remarks = vec![format!("The schema is proposed from a sample of {} messages.", objects.count())];
    match (objects.count(), &misfits.first_reason) {
        (0, None) => {
            return Err(Error::invalid("it is empty, so there is nothing to propose a schema from")
                .with_help("send it a message first, or leave out `--from-topic` and write the schema yourself"));
        }
        (0, Some(reason)) => {
            let problem = format!("none of the {} sampled messages is a JSON object: {reason}", misfits.count);
            return Err(Error::invalid(problem)
                .with_help("only JSON gives a proposal; leave out `--from-topic` and set `valueFormat` yourself"));
        }
        (_, Some(reason)) => remarks.push(format!("{} more did not fit, and go to `rejects`: {reason}", misfits.count)),
        (_, None) => {}
    }
    let mut columns = Vec::new();
    for ProposedColumn { ddl, remarks: own } in objects.columns()? {
        match kafka.clone().json(&ddl).into_source() {
            Ok(_) => {
                columns.push(ddl);
                remarks.extend(own);
            }
            Err(error) => remarks.push(format!("A field is left out: {}.", error.message())),
        }
    }
    if columns.is_empty() {
        return Err(Error::invalid("its messages have no fields that could be columns"));
    }
    Ok((columns.join(",\n") + "\n", remarks))
}

fn file(pipeline: &str, options: &[(String, String)], schema: &str, remarks: &[String], has_misfits: bool) -> String {
    // Quoted, since `a.b` and `a.b.c` cannot both be dotted keys.
    let options: String =
        options.iter().map(|(name, value)| format!("{} = {}\n", quoted(name), quoted(value))).collect();
    let remarks: String = remarks.iter().map(|text| format!("# {}\n", text.replace(char::is_control, " "))).collect();
    format!(
        r#"name = "{pipeline}"

# With a folder for checkpoints, a run goes on from where the last one stopped.
# storage = "checkpoints"

[sources.messages]
format = "kafka"
{options}startingOffsets = "earliest"
valueFormat = "json"
{remarks}schema = {schema}

[sinks.out]
format = "console"

[flows.copy]
target = "out"
sql = "SELECT * FROM messages"
{rejects}"#,
        schema = quoted(schema.replace("${", "$${")),
        rejects = if has_misfits { REJECTS } else { "" },
    )
}

//! The connector against a real Redis: the conformance suite in each role, and a pipeline file through the program.

use std::process::Command;

use redis::streams::StreamRangeReply;
use redis::{Client, Commands, Connection};
use swiftwater::conformance::Conformance;
use swiftwater::custom::*;
use swiftwater::prelude::*;
use swiftwater_redis::Redis;
use swiftwater_tests::{Folder, Process, find_program, free_port};

const COLUMNS: &str = "id BIGINT, name STRING, price DECIMAL(10,2), ratio DOUBLE, is_new BOOLEAN, day DATE";
const PASSWORD: &str = "dummy-redis-password";

struct Server {
    port: u16,
    folder: Folder,
    _process: Process,
}

impl Server {
    async fn start() -> Self {
        let (port, folder) = (free_port(), Folder::new("redis"));
        let mut command = Command::new(find_program("redis-server", &[], "Install the package `redis-server`."));
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--requirepass", PASSWORD]);
        let mut process = Process::spawn(command.current_dir(folder.path()));
        process.wait_for_output("Ready to accept connections").await;
        Self { port, folder, _process: process }
    }

    fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    fn client(&self) -> Connection {
        Client::open(self.url()).unwrap().get_connection().unwrap()
    }

    fn add(&self, stream: &str, objects: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let mut commands = redis::pipe();
        for object in objects {
            commands.xadd(stream, "*", &[("value", object.as_ref())]);
        }
        commands.exec(&mut self.client()).unwrap();
    }

    fn entries(&self, stream: &str) -> Vec<String> {
        let StreamRangeReply { ids } = self.client().xrange_all(stream).unwrap();
        ids.iter().map(|entry| entry.get("value").unwrap()).collect()
    }
}

fn decode(objects: Vec<String>) -> Result<Vec<RecordBatch>> {
    let schema = parse_schema(COLUMNS)?;
    let mut decoder = JsonDecoder::new(schema.fields())?;
    objects.iter().for_each(|object| decoder.push(object.as_bytes()).unwrap());
    Ok(vec![RecordBatch::try_new(schema, decoder.finish())?])
}

#[tokio::test]
async fn the_stream_conforms_as_a_source() -> Result<()> {
    let server = Server::start().await;
    let store = async |rows: RecordBatch| {
        let encoder = JsonEncoder::new(rows.schema_ref().fields(), false)?;
        let (encoded, mut objects) = (encoder.bind(rows.columns())?, vec![Vec::new(); rows.num_rows()]);
        objects.iter_mut().enumerate().for_each(|(row, object)| encoded.write(row, object));
        server.add("s", objects);
        Ok(())
    };
    Conformance::new(COLUMNS)?.check_source(Redis::new(&server.url(), "s").option("schema", COLUMNS), store).await
}

#[tokio::test]
async fn the_stream_conforms_as_a_sink() -> Result<()> {
    let server = Server::start().await;
    Conformance::new(COLUMNS)?.check_sink(Redis::new(&server.url(), "s"), async || decode(server.entries("s"))).await
}

#[tokio::test]
async fn the_hash_conforms_as_a_destination_and_a_table() -> Result<()> {
    let (server, suite) = (Server::start().await, Conformance::new(COLUMNS)?);
    let hash = Redis::new(&server.url(), "h").option("keyColumn", "id");
    suite.check_destination(hash.clone(), async || decode(server.client().hvals("h").unwrap())).await?;
    assert_eq!(server.client().keys::<_, Vec<String>>("swiftwater:stage:*").unwrap(), [""; 0]);
    suite.check_table(hash.option("schema", COLUMNS)).await
}

#[tokio::test]
async fn a_filter_on_the_key_reads_no_other_field() -> Result<()> {
    let (server, mut pipeline) = (Server::start().await, Pipeline::new("lookup"));
    server.client().hset_multiple::<_, _, _, ()>("h", &[(1, r#"{"id": 1}"#), (2, "not JSON")]).unwrap();
    pipeline.register_format(swiftwater_redis::format())?;
    let hash = pipeline.format("redis").option("url", server.url()).option("key", "h").option("keyColumn", "id");
    let table = pipeline.read(hash.option("schema", "id BIGINT")).await?;
    assert_eq!(table.clone().filter("id = 1")?.collect().await?[0].num_rows(), 1);
    assert!(table.collect().await.unwrap_err().to_string().contains("field `2`"));
    Ok(())
}

#[tokio::test]
async fn the_program_runs_a_pipeline_file_from_checkpoint_to_checkpoint() {
    let server = Server::start().await;
    let folder = &server.folder;
    folder.write("pipeline.toml", include_str!("../pipeline.toml"));
    let url = format!("redis://127.0.0.1:{}", server.port);
    folder.write("connections.toml", format!("[cache]\nformat = 'redis'\nurl = '{url}'\npassword = '${{PASSWORD}}'"));
    let mut run = Command::new(env!("CARGO_BIN_EXE_swiftwater-redis"));
    run.args(["run", "pipeline.toml", "--available-now", "--connections", "connections.toml"]);
    run.current_dir(folder.path()).env_clear().env("PASSWORD", PASSWORD);
    server.client().hset::<_, _, _, ()>("shops", 7, r#"{"shop_id": 7, "shop": "Corner"}"#).unwrap();

    // The first run reads several pages.
    for ids in [0..2500, 2500..2503] {
        server.add("orders", ids.clone().map(|id| format!(r#"{{"id": {id}, "shop_id": 7}}"#)));
        Process::run(&mut run).await;
        let expected = Vec::from_iter((0..ids.end).map(|id| format!(r#"{{"id":{id},"shop":"Corner"}}"#)));
        assert_eq!(server.entries("named_orders"), expected);
    }

    server.add("orders", ["not JSON"]);
    let mut stopped = Process::spawn(&mut run);
    assert!(!stopped.wait().await.success() && stopped.stderr().contains("bad row"), "{}", stopped.output());

    redis::cmd("XTRIM").arg("orders").arg("MAXLEN").arg(0).exec(&mut server.client()).unwrap();
    let mut stopped = Process::spawn(&mut run);
    assert!(!stopped.wait().await.success() && stopped.stderr().contains("has lost entry"), "{}", stopped.output());
}

//! Enough of a TDS server, from the MS-TDS specification, for the real client to talk to. It runs no SQL: it notes each
//! statement and gives the reply that the test has set.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::drivers::Place;

const SQL_BATCH: u8 = 1;
const PROCEDURE_CALL: u8 = 3;
const REPLY: u8 = 4;
const BULK_LOAD: u8 = 7;
const LOGIN: u8 = 16;
const PRELOGIN: u8 = 18;
const DONE: [u8; 13] = [0xFD, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
/// The one option `ENCRYPTION`, as `ENCRYPT_NOT_SUP`.
const NO_ENCRYPTION: [u8; 7] = [1, 0, 6, 0, 1, 0xFF, 2];
/// `TYPE_INFO` of `NVARCHAR(MAX)`, with a collation.
pub const NVARCHAR_MAX: &[u8] = &[0xE7, 0xFF, 0xFF, 0x09, 0x04, 0xD0, 0x00, 0x34];

#[derive(Default)]
struct State {
    replies: Vec<(&'static str, Vec<u8>)>,
    heard: Vec<String>,
    loaded: Vec<u8>,
}

pub struct Mock {
    pub place: Place,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub async fn start(format: &'static str) -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<State>>::default());
        let place = Place::new(format).with("host", "127.0.0.1").with("port", listener.local_addr().unwrap().port());
        let place = place.with("user", "ann").with("password", "dummy").with("encrypt", "disable");
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, shared.clone()));
            }
        });
        Self { place, state }
    }

    /// The newest reply whose `phrase` is in a statement is the one given.
    pub fn reply(&self, phrase: &'static str, tokens: Vec<u8>) {
        self.state.lock().replies.insert(0, (phrase, tokens));
    }

    /// What `sp_describe_first_result_set` says.
    pub fn describe(&self, columns: &[(&str, &str)]) {
        let rows = columns.iter().flat_map(|(name, type_name)| [vec![0xD1], long_text(name), long_text(type_name)]);
        let head = metadata(&[("name", NVARCHAR_MAX), ("system_type_name", NVARCHAR_MAX)]);
        self.reply("sp_describe", [head, rows.flatten().collect()].concat());
    }

    /// Takes what has been heard, with `scratch` for each random name.
    pub fn heard(&self) -> Vec<String> {
        let is_scratch = |word: &str| word.starts_with("swiftwater_") && word.len() > 40;
        let plain = |sql: String| {
            let words = sql.trim().split_inclusive(['[', ']']);
            words.map(|word| if is_scratch(word) { "scratch]" } else { word }).collect()
        };
        std::mem::take(&mut self.state.lock().heard).into_iter().map(plain).collect()
    }

    /// The last bulk load. Its tokens are those of a result.
    pub fn loaded(&self) -> Vec<u8> {
        self.state.lock().loaded.clone()
    }
}

async fn serve(mut socket: TcpStream, state: Arc<Mutex<State>>) -> std::io::Result<()> {
    loop {
        let (mut header, mut message) = ([0; 8], Vec::new());
        while header[1] & 1 == 0 {
            socket.read_exact(&mut header).await?;
            let start = message.len();
            message.resize(start + usize::from(u16::from_be_bytes([header[2], header[3]])) - 8, 0);
            socket.read_exact(&mut message[start..]).await?;
        }
        let reply = answer(header[0], message, &mut state.lock());
        let [high, low] = u16::try_from(reply.len() + 8).unwrap().to_be_bytes();
        socket.write_all(&[&[REPLY, 1, high, low, 0, 0, 1, 0], &reply[..]].concat()).await?;
    }
}

fn answer(kind: u8, message: Vec<u8>, state: &mut State) -> Vec<u8> {
    let heard = match kind {
        PRELOGIN => return NO_ENCRYPTION.into(),
        LOGIN => "(login)".to_owned(),
        PROCEDURE_CALL => format!("(call of {} kB)", message.len() / 1000),
        SQL_BATCH => {
            let units = message[usize::from(message[0])..].chunks(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]]));
            String::from_utf16(&units.collect::<Vec<_>>()).unwrap()
        }
        BULK_LOAD => {
            state.loaded = message[..message.len() - DONE.len()].into();
            "(rows)".to_owned()
        }
        other => panic!("a message of type {other}"),
    };
    let tokens = state.replies.iter().find(|(phrase, _)| heard.contains(phrase)).map(|(_, tokens)| tokens.clone());
    state.heard.push(heard);
    [tokens.unwrap_or_default(), DONE.into()].concat()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// `COLMETADATA` of columns that may be NULL and may be written, from their names and `TYPE_INFO`.
pub fn metadata(columns: &[(&str, &[u8])]) -> Vec<u8> {
    let column = |(name, type_info): &(&str, &[u8])| {
        [&[0, 0, 0, 0, 9, 0], *type_info, &[name.len() as u8], &utf16(name)].concat()
    };
    [0x81, columns.len() as u8, 0].into_iter().chain(columns.iter().flat_map(column)).collect()
}

/// A value of `NVARCHAR(MAX)`, in one chunk.
pub fn long_text(text: &str) -> Vec<u8> {
    let bytes = utf16(text);
    [&(bytes.len() as u64).to_le_bytes()[..], &(bytes.len() as u32).to_le_bytes(), &bytes, &[0; 4]].concat()
}

/// The token `ERROR`.
pub fn error(number: u32, text: &str) -> Vec<u8> {
    let body = [&number.to_le_bytes()[..], &[1, 16, text.len() as u8, 0], &utf16(text), &[0, 0, 1, 0, 0, 0]].concat();
    [vec![0xAA, body.len() as u8, 0], body].concat()
}

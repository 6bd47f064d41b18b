//! An HTTP/2 upstream written frame by frame, for the endings that no library lets a test choose.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;
use tokio_util::task::AbortOnDropHandle;

use super::Authority;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
const LARGE_WINDOW: u32 = 1 << 30;
const REFUSED_STREAM: u32 = 7;
/// `:status: 200` in HPACK's static table.
const STATUS_200: u8 = 0x88;
/// `:status: 401` as a literal.
const STATUS_401: &[u8] = b"\x08\x03401";

/// What is done with a request once all of its body has come.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Answer,
    Refuse,
    /// A GOAWAY whose last ID is below the request's.
    GoAwayBefore,
    /// A GOAWAY that covers the request, and then no answer.
    GoAwayAfter,
    /// A 200 whose stream stays open, as for a watch.
    Stream,
    /// A 401 and a GOAWAY, after which open streams go on. kube-apiserver does this.
    Unauthorized,
}

#[derive(Default)]
struct Script {
    /// Taken from the back. When none is left, requests are answered.
    endings: Vec<Ending>,
    bodies: Vec<Vec<u8>>,
}

pub struct FramedUpstream {
    pub url: String,
    script: Arc<Mutex<Script>>,
    _task: AbortOnDropHandle<()>,
}

impl FramedUpstream {
    pub async fn start(authority: &Authority) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let acceptor = super::upstream::acceptor(authority);
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        let task = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                tokio::spawn(serve(acceptor.accept(socket).await.unwrap(), shared.clone()));
            }
        });
        Self { url, script, _task: AbortOnDropHandle::new(task) }
    }

    /// Starts afresh, with these endings for the next requests.
    pub fn expect(&self, endings: &[Ending]) {
        *self.script.lock() = Script { endings: endings.iter().rev().copied().collect(), bodies: Vec::new() };
    }

    /// One for each time that a request has come.
    pub fn bodies(&self) -> Vec<Vec<u8>> {
        self.script.lock().bodies.clone()
    }
}

async fn write(socket: &mut TlsStream<TcpStream>, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> io::Result<()> {
    let length = (payload.len() as u32).to_be_bytes();
    socket.write_all(&[&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()).await?;
    socket.flush().await
}

async fn serve(mut socket: TlsStream<TcpStream>, script: Arc<Mutex<Script>>) -> io::Result<()> {
    socket.read_exact(&mut [0; 24]).await?;
    write(&mut socket, SETTINGS, 0, 0, &[&INITIAL_WINDOW_SIZE[..], &LARGE_WINDOW.to_be_bytes()].concat()).await?;
    write(&mut socket, WINDOW_UPDATE, 0, 0, &LARGE_WINDOW.to_be_bytes()).await?;
    let mut bodies = HashMap::<u32, Vec<u8>>::new();
    loop {
        let [length @ .., kind] = socket.read_u32().await?.to_be_bytes();
        let flags = socket.read_u8().await?;
        let stream = socket.read_u32().await?;
        let mut payload = vec![0; length.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))];
        socket.read_exact(&mut payload).await?;
        match kind {
            SETTINGS if flags != ACK => write(&mut socket, SETTINGS, ACK, 0, &[]).await?,
            PING => write(&mut socket, PING, ACK, 0, &payload).await?,
            DATA => bodies.entry(stream).or_default().extend(payload),
            _ => {}
        }
        if !matches!(kind, DATA | HEADERS) || flags & END_STREAM == 0 {
            continue;
        }
        script.lock().bodies.push(bodies.remove(&stream).unwrap_or_default());
        let ending = script.lock().endings.pop().unwrap_or(Ending::Answer);
        let go_away = |last: u32| [last.to_be_bytes(), [0; 4]].concat();
        match ending {
            Ending::Answer => write(&mut socket, HEADERS, END_HEADERS | END_STREAM, stream, &[STATUS_200]).await?,
            Ending::Stream => write(&mut socket, HEADERS, END_HEADERS, stream, &[STATUS_200]).await?,
            Ending::Unauthorized => {
                write(&mut socket, GOAWAY, 0, 0, &go_away(stream)).await?;
                write(&mut socket, HEADERS, END_HEADERS | END_STREAM, stream, STATUS_401).await?;
            }
            Ending::Refuse => write(&mut socket, RST_STREAM, 0, stream, &REFUSED_STREAM.to_be_bytes()).await?,
            Ending::GoAwayBefore => write(&mut socket, GOAWAY, 0, 0, &go_away(stream.saturating_sub(2))).await?,
            Ending::GoAwayAfter => {
                write(&mut socket, GOAWAY, 0, 0, &go_away(stream)).await?;
                return socket.shutdown().await;
            }
        }
    }
}

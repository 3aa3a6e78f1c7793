//! A network that misbehaves on request.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

/// Forwards a loopback port to another. It has a thread of its own, so a test may block while it works.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

/// Connections are numbered as they arrive, so "those open now" is "those below a number".
#[derive(Default)]
struct Faults {
    accepted: u64,
    stalled_below: u64,
    cut_below: u64,
    refusing: bool,
    delay: Duration,
}

type RequestTest = Box<dyn Fn(&[u8]) -> bool + Send>;

#[derive(Default)]
struct Shared {
    faults: watch::Sender<Faults>,
    /// Knows the request whose reply is to be lost.
    doomed_request: Mutex<Option<RequestTest>>,
    hits: AtomicU64,
}

impl Proxy {
    /// Starts forwarding to `127.0.0.1:upstream`.
    pub fn start(upstream: u16) -> Self {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind the proxy");
        listener.set_nonblocking(true).expect("configure the proxy");
        let port = listener.local_addr().expect("the proxy's address").port();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("start the proxy's thread");
        let shared = Arc::<Shared>::default();
        runtime.spawn(accept(listener, (Ipv4Addr::LOCALHOST, upstream).into(), shared.clone()));
        Self { port, shared, runtime: Some(runtime) }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// `127.0.0.1:port`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// How many connections have arrived so far.
    pub fn connections(&self) -> u64 {
        self.shared.faults.borrow().accepted
    }

    /// How often a stall has held bytes back, or an open connection was cut.
    pub fn hits(&self) -> u64 {
        self.shared.hits.load(Ordering::Relaxed)
    }

    /// Holds back the bytes of every connection, new ones too, and keeps the sockets open.
    pub fn stall(&self) {
        self.change(|faults| faults.stalled_below = u64::MAX);
    }

    /// Stalls the connections that are open now. New ones work.
    pub fn stall_existing(&self) {
        self.change(|faults| faults.stalled_below = faults.accepted);
    }

    /// Closes the connections that are open now. New ones work.
    pub fn cut(&self) {
        self.change(|faults| faults.cut_below = faults.accepted);
    }

    /// Closes every connection, new ones too.
    pub fn refuse(&self) {
        self.change(|faults| (faults.cut_below, faults.refusing) = (faults.accepted, true));
    }

    /// Makes bytes arrive this much later in each direction, without limiting their rate.
    pub fn delay(&self, delay: Duration) {
        self.change(|faults| faults.delay = delay);
    }

    /// Ends stalls, refusals and delays.
    pub fn resume(&self) {
        self.change(|faults| (faults.stalled_below, faults.refusing, faults.delay) = (0, false, Duration::ZERO));
    }

    /// Delivers the next request that contains `bytes`, and closes its connection in place of the reply.
    ///
    /// With `b"COMMIT"` that is a commit of unknown outcome.
    pub fn lose_reply_to(&self, bytes: &[u8]) {
        let wanted = bytes.to_vec();
        self.lose_reply_when(move |request| request.windows(wanted.len()).any(|window| window == wanted));
    }

    /// The same for the next request of which `is_doomed` holds.
    pub fn lose_reply_when(&self, is_doomed: impl Fn(&[u8]) -> bool + Send + 'static) {
        *self.shared.doomed_request.lock() = Some(Box::new(is_doomed));
    }

    /// Whether the request given to [`lose_reply_to`](Self::lose_reply_to) has yet to come.
    pub fn is_armed(&self) -> bool {
        self.shared.doomed_request.lock().is_some()
    }

    fn change(&self, change: impl FnOnce(&mut Faults)) {
        self.shared.faults.send_modify(change);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn accept(listener: std::net::TcpListener, upstream: SocketAddr, shared: Arc<Shared>) -> std::io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (client, _) = listener.accept().await?;
        let number = shared.faults.borrow().accepted;
        shared.faults.send_modify(|faults| faults.accepted += 1);
        if !shared.faults.borrow().refusing {
            tokio::spawn(Connection { number, shared: shared.clone(), doomed: false.into() }.serve(client, upstream));
        }
    }
}

struct Connection {
    number: u64,
    shared: Arc<Shared>,
    doomed: Mutex<bool>,
}

impl Connection {
    async fn serve(self, mut client: TcpStream, upstream: SocketAddr) -> std::io::Result<()> {
        let mut server = TcpStream::connect(upstream).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let requests = self.forward(from_client, to_server, |bytes| {
            *self.doomed.lock() |= self.shared.doomed_request.lock().take_if(|is_doomed| is_doomed(bytes)).is_some();
            true
        });
        let replies = self.forward(from_server, to_client, |_| !*self.doomed.lock());
        tokio::select! {
            biased;
            () = self.until(|faults| self.number < faults.cut_below) => {
                self.shared.hits.fetch_add(1, Ordering::Relaxed);
                Ok(())
            }
            ended = requests => ended,
            ended = replies => ended,
        }
    }

    /// Copies one direction until it ends, or until `passes` turns bytes down.
    async fn forward(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        passes: impl Fn(&[u8]) -> bool,
    ) -> std::io::Result<()> {
        let (sender, mut in_flight) = mpsc::channel(64);
        let read = async move {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                let due = Instant::now() + self.shared.faults.borrow().delay;
                if !passes(&buffer[..length]) || sender.send((due, buffer[..length].to_vec())).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let write = async {
            loop {
                let next = in_flight.recv().await;
                let is_held = self.number < self.shared.faults.borrow().stalled_below;
                self.shared.hits.fetch_add(is_held.into(), Ordering::Relaxed);
                // A stalled network does not pass on the other side's closing either.
                self.until(|faults| self.number >= faults.stalled_below).await;
                let Some((due, bytes)) = next else { return Ok(()) };
                if due > Instant::now() {
                    tokio::time::sleep_until(due).await;
                }
                to.write_all(&bytes).await?;
            }
        };
        tokio::try_join!(read, write).map(drop)
    }

    async fn until(&self, condition: impl FnMut(&Faults) -> bool) {
        let _ = self.shared.faults.subscribe().wait_for(condition).await;
    }
}

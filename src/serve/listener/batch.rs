//! Combines the writes from one poll of an HTTP/2 connection into a single write.
//!
//! h2 flushes after each response and every 16 KiB, and a system call costs more than a small response does.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::Activity;

/// Four full TLS records, the most that rustls accepts in one write.
const MAX_BATCH_BYTES: usize = 64 << 10;

/// hyper owns one handle. The task that polls hyper owns the other, and calls [`Self::poll_flush_batch`].
pub struct BatchedSocket<S> {
    shared: Arc<Mutex<Batch<S>>>,
    activity: Arc<Activity>,
}

struct Batch<S> {
    socket: S,
    buffer: BytesMut,
}

impl<S: AsyncWrite + Unpin> Batch<S> {
    fn poll_send(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.buffer.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(context, &self.buffer))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.buffer.advance(sent),
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_buffer(&mut self, context: &mut Context, data: &[IoSlice]) -> Poll<io::Result<usize>> {
        if self.buffer.len() >= MAX_BATCH_BYTES {
            ready!(self.poll_send(context))?;
        }
        let before = self.buffer.len();
        for part in data {
            let free = MAX_BATCH_BYTES - self.buffer.len();
            self.buffer.extend_from_slice(&part[..free.min(part.len())]);
        }
        Poll::Ready(Ok(self.buffer.len() - before))
    }
}

impl<S: AsyncWrite + Unpin> BatchedSocket<S> {
    pub fn pair(socket: S, activity: &Arc<Activity>) -> [Self; 2] {
        let shared = Arc::new(Mutex::new(Batch { socket, buffer: BytesMut::new() }));
        [shared.clone(), shared].map(|shared| Self { shared, activity: activity.clone() })
    }

    /// If the socket is full, it wakes the task later, and that poll sends the rest.
    pub fn poll_flush_batch(&self, context: &mut Context) -> Poll<io::Result<()>> {
        if !self.activity.is_http2() {
            return Poll::Ready(Ok(()));
        }
        let mut batch = self.shared.lock();
        ready!(batch.poll_send(context))?;
        // An idle connection keeps no buffer.
        batch.buffer = BytesMut::new();
        Pin::new(&mut batch.socket).poll_flush(context)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for BatchedSocket<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.shared.lock().socket).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for BatchedSocket<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, data: &[IoSlice]) -> Poll<io::Result<usize>> {
        let mut batch = self.shared.lock();
        if self.activity.is_http2() {
            return batch.poll_buffer(context, data);
        }
        Pin::new(&mut batch.socket).poll_write_vectored(context, data)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if self.activity.is_http2() {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.shared.lock().socket).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let mut batch = self.shared.lock();
        ready!(batch.poll_send(context))?;
        Pin::new(&mut batch.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn batching_preserves_the_bytes_for_any_write_size() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (near, mut far) = tokio::io::duplex(random.usize(100..100_000));
            let activity = Arc::<Activity>::default();
            let _request = activity.start_request(true);
            let [mut socket, flusher] = BatchedSocket::pair(near, &activity);
            let mut written = vec![0; random.usize(..400_000)];
            random.fill(&mut written);
            let write = async {
                for piece in written.chunks(random.usize(50..100_000)) {
                    socket.write_all(piece).await.unwrap();
                    socket.flush().await.unwrap();
                    assert!(flusher.shared.lock().buffer.len() <= MAX_BATCH_BYTES);
                    if random.u8(..8) == 0 {
                        poll_fn(|context| flusher.poll_flush_batch(context)).await.unwrap();
                    }
                }
                socket.shutdown().await.unwrap();
            };
            let mut read = Vec::new();
            tokio::join!(write, far.read_to_end(&mut read)).1.unwrap();
            assert!(read == written, "{seed}");
        }
    }
}

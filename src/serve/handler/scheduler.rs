//! Shares a worker thread's time for documents among workspaces, and not among connections, of which one can open many.

use std::collections::VecDeque;

use foldhash::HashMap;
use tokio::sync::{mpsc, oneshot};

use crate::util::budget::Owner;

type Waiter = (Owner, oneshot::Sender<()>);

#[derive(Clone)]
pub struct FairScheduler(mpsc::UnboundedSender<Waiter>);

impl FairScheduler {
    /// It belongs to the runtime that this is called in.
    pub fn start() -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(run_rounds(arrivals));
        Self(sender)
    }

    /// A turn is not held, so one that is never used holds up nobody.
    pub fn schedule(&self, owner: Owner) -> oneshot::Receiver<()> {
        let (give, turn) = oneshot::channel();
        let _ = self.0.send((owner, give));
        turn
    }
}

/// In each round, one response of each workspace goes on. Between rounds, the thread looks for new requests.
async fn run_rounds(mut arrivals: mpsc::UnboundedReceiver<Waiter>) {
    let mut queues: HashMap<Owner, VecDeque<oneshot::Sender<()>>> = HashMap::default();
    while let Some((owner, waiter)) = arrivals.recv().await {
        queues.entry(owner).or_default().push_back(waiter);
        while !queues.is_empty() {
            tokio::task::yield_now().await;
            while let Ok((owner, waiter)) = arrivals.try_recv() {
                queues.entry(owner).or_default().push_back(waiter);
            }
            queues.retain(|_, queue| {
                if let Some(waiter) = queue.pop_front() {
                    let _ = waiter.send(());
                }
                !queue.is_empty()
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_response_waits_for_one_of_anothers_however_many_that_has() {
        let scheduler = FairScheduler::start();
        let mut greedy: Vec<_> = (0..10).map(|_| scheduler.schedule(Owner::of("greedy"))).collect();
        scheduler.schedule(Owner::of("modest")).await.unwrap();
        assert_eq!(greedy.iter_mut().filter_map(|turn| turn.try_recv().ok()).count(), 1);
        greedy.pop().unwrap().await.unwrap();
    }
}

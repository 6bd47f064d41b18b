//! Tells the watches of an export when its set of endpoints changes, and wakes no others.

use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::routing::{ExportId, Routing};
use crate::model::target::Target;

type Urls = Vec<Arc<Target>>;

#[derive(Default)]
pub(super) struct EndpointSets(Mutex<HashMap<ExportId, watch::Sender<Urls>>>);

/// The endpoints that an export has at one moment.
pub struct EndpointSet {
    pub urls: Urls,
    pub change: EndpointChange,
}

pub struct EndpointChange(watch::Receiver<Urls>);

impl EndpointChange {
    pub async fn happened(mut self) {
        let _ = self.0.changed().await;
    }
}

impl EndpointSets {
    pub fn follow(&self, export: &ExportId, routing: &ArcSwap<Routing>) -> EndpointSet {
        let mut followed = self.0.lock();
        let current = || watch::Sender::new(routing.load().export_endpoints(export));
        let mut receiver = followed.entry(export.clone()).or_insert_with(current).subscribe();
        let urls = receiver.borrow_and_update().clone();
        EndpointSet { urls, change: EndpointChange(receiver) }
    }

    pub fn update(&self, routing: &Routing) {
        let mut followed = self.0.lock();
        followed.retain(|_, sender| !sender.is_closed());
        for (export, sender) in followed.iter() {
            let urls = routing.export_endpoints(export);
            if *sender.borrow() != urls {
                sender.send_replace(urls);
            }
        }
    }
}

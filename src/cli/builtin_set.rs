//! The choice of built-in kinds.

use std::sync::Arc;

use clap::ValueEnum;

use crate::model::builtins::Builtins;
use crate::model::embedded::{BUILTINS, KUBERNETES};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum BuiltinSet {
    /// The kinds of Kubernetes that kcp serves, and kcp's own
    Kcp,
    /// Every kind of Kubernetes 1.34, such as Deployment
    Kubernetes,
}

impl BuiltinSet {
    pub fn load(self) -> Arc<Builtins> {
        match self {
            Self::Kcp => BUILTINS.clone(),
            Self::Kubernetes => KUBERNETES.clone(),
        }
    }
}

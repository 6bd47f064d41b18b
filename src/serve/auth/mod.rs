//! Who a caller is, and whether they may see a workspace.

mod caller;
mod decisions;
mod token_file;

pub use self::caller::{Caller, Peer};
pub use self::decisions::AccessCache;
pub use self::token_file::Tokens;

use crate::util::reload::Reloading;

pub enum Policy {
    Open,
    TokenFile(Reloading<Tokens>),
    /// The upstream decides.
    Delegate(AccessCache),
}

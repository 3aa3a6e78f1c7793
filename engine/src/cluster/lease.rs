//! Halts a task whose copy was paused or cut off for so long that another may have its share.
//!
//! Checkpoints and transactions are fenced whatever happens here. This is for the rows that nothing fences: a copy that
//! wakes would go on writing stale ones until it heard the news.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::time::format_duration;
use crate::{Error, Result};

/// When a member last reached its bus.
#[derive(Clone, Debug)]
pub struct Contact {
    limit: Duration,
    spell: Arc<Mutex<Option<Spell>>>,
}

/// Contacts with no gap as long as the limit.
#[derive(Clone, Copy, Debug)]
struct Spell {
    first: Instant,
    last: Instant,
}

/// Lasts as long as one spell of contact.
#[derive(Clone, Debug)]
pub struct Lease {
    contact: Contact,
    since: Instant,
}

impl Contact {
    /// `limit` is shorter than the silence after which the group gives a member's shares away.
    pub fn new(limit: Duration) -> Self {
        Self { limit, spell: Arc::default() }
    }

    /// Notes that the bus has just answered a request that was sent at `asked`.
    pub fn renew(&self, asked: Instant) {
        let first = self.unbroken_since().unwrap_or(asked);
        *self.spell.lock() = Some(Spell { first, last: asked });
    }

    pub(super) fn lease(&self) -> Result<Lease> {
        let since = self.unbroken_since().ok_or_else(|| Error::unavailable("this copy has no contact with Kafka"))?;
        Ok(Lease { contact: self.clone(), since })
    }

    fn unbroken_since(&self) -> Option<Instant> {
        self.spell.lock().filter(|spell| spell.last.elapsed() < self.limit).map(|spell| spell.first)
    }
}

impl Lease {
    pub fn check(&self) -> Result<()> {
        if self.contact.unbroken_since() == Some(self.since) {
            return Ok(());
        }
        let limit = format_duration(self.contact.limit);
        Err(Error::checkpoint(format!(
            "this copy was paused or cut off for over {limit}, so another may have the task"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contact_that_returns_does_not_revive_a_lease() {
        let contact = Contact::new(Duration::from_secs(600));
        assert!(contact.lease().is_err());
        contact.renew(Instant::now());
        let lease = contact.lease().unwrap();
        contact.renew(Instant::now());
        assert!(lease.check().is_ok());

        let impatient = Contact { limit: Duration::ZERO, ..contact.clone() };
        impatient.renew(Instant::now() + Duration::from_millis(1));
        assert!(lease.check().is_err());
        assert!(contact.lease().unwrap().check().is_ok());
    }
}

//! A secret that expires, and is renewed before it does.

use std::time::{Duration, SystemTime};

use secrecy::SecretString;
use tokio::sync::Mutex;

use crate::postgres::server::Attempt;

const LONGEST_REUSE: Duration = Duration::from_mins(15);
/// A secret this near its end might expire on the way.
const MARGIN: Duration = Duration::from_secs(40);

#[derive(Default)]
pub struct Lease(Mutex<Option<Grant>>);

/// Its times are the wall clock's, which goes on while a machine sleeps.
pub struct Grant {
    secret: SecretString,
    renew_at: SystemTime,
    usable_until: SystemTime,
}

impl Grant {
    /// Both kinds of secret last an hour unless the answer says otherwise.
    pub fn new(secret: &str, life: Option<Duration>) -> Self {
        let (now, life) = (SystemTime::now(), life.unwrap_or(Duration::from_hours(1)).min(Duration::from_hours(24)));
        let usable = life.saturating_sub(MARGIN);
        Self {
            secret: secret.into(),
            renew_at: now + usable.min(life / 2).min(LONGEST_REUSE),
            usable_until: now + usable,
        }
    }
}

impl Lease {
    /// Awaits `renewal` only if it is due. Should it fail, the old secret serves for as long as it can.
    pub async fn get(&self, renewal: impl Future<Output = Attempt<Grant>>) -> Attempt<SecretString> {
        let mut held = self.0.lock().await;
        if let Some(grant) = held.as_ref().filter(|grant| SystemTime::now() < grant.renew_at) {
            return Ok(grant.secret.clone());
        }
        match renewal.await {
            Ok(grant) => Ok(held.insert(grant).secret.clone()),
            Err(failure) => {
                let usable = held.as_ref().filter(|grant| SystemTime::now() < grant.usable_until);
                usable.map(|grant| grant.secret.clone()).ok_or(failure)
            }
        }
    }

    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}

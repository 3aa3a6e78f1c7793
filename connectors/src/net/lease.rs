//! A secret that expires, and is renewed before it does.

use std::time::{Duration, SystemTime};

use secrecy::SecretString;
use tokio::sync::Mutex;

const LONGEST_REUSE: Duration = Duration::from_mins(15);
/// A secret this near its end might expire on the way.
const MARGIN: Duration = Duration::from_secs(40);

pub struct Lease<T = SecretString>(Mutex<Option<Grant<T>>>);

/// Its times are the wall clock's, which goes on while a machine sleeps.
pub struct Grant<T = SecretString> {
    secret: T,
    renew_at: SystemTime,
    usable_until: SystemTime,
}

impl<T> Grant<T> {
    /// A secret lasts an hour unless its issuer says otherwise.
    pub fn new(secret: impl Into<T>, life: Option<Duration>) -> Self {
        let (now, life) = (SystemTime::now(), life.unwrap_or(Duration::from_hours(1)).min(Duration::from_hours(24)));
        let usable = life.saturating_sub(MARGIN);
        Self {
            secret: secret.into(),
            renew_at: now + usable.min(life / 2).min(LONGEST_REUSE),
            usable_until: now + usable,
        }
    }
}

impl<T> Default for Lease<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Lease<T> {
    /// Awaits `renewal` only if it is due. Should it fail, the old secret serves for as long as it can.
    pub async fn get<E>(&self, renewal: impl Future<Output = Result<Grant<T>, E>>) -> Result<T, E> {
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

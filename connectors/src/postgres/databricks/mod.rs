//! A Lakebase database: the workspace says where it is, and issues the short-lived password for it.

mod config;
mod http;
mod target;
mod workspace;

use std::num::NonZero;
use std::time::Duration;

use config::WorkspaceConfig;
use secrecy::ExposeSecret;
use swiftwater_engine::Error;
use target::Place;
pub use target::Target;
use tokio::sync::OnceCell;
use tokio_postgres::Config;
use workspace::Workspace;

use super::Environment;
use super::server::{Attempt, Tls, TlsOptions, base_config};
use crate::OptionReader;
use crate::net::Lease;

pub struct Database {
    pub target: Target,
    pub tls: Tls,
    workspace: Workspace,
    port: u16,
    pooled: bool,
    /// An endpoint keeps its host through suspension and failover.
    place: OnceCell<Place>,
    role: OnceCell<String>,
    credential: Lease,
}

impl Database {
    pub fn read(
        reader: &mut OptionReader,
        target: Option<Target>,
        pooled: bool,
        environment: Environment,
    ) -> Option<Self> {
        reader.refuse("password", "is not used with Lakebase's managed login; for a password role, use `url`");
        let port = reader.number("port").map_or(5432, NonZero::get);
        let role = OnceCell::new_with(reader.text("user"));
        let mut tls = TlsOptions::take(|name| reader.text(name));
        if matches!(&**tls.mode.get_or_insert_with(|| "verify-full".to_owned()), "disable" | "allow" | "prefer") {
            let error = Error::invalid("Lakebase needs TLS").with_help("remove `sslmode`, which is then `verify-full`");
            reader.fail(error.for_option("sslmode"));
        }
        let tls = Tls::new(tls).map_err(|error| reader.fail(error)).ok();
        let workspace = WorkspaceConfig::read(reader, environment).and_then(Workspace::new);
        let workspace = workspace.map_err(|error| reader.fail(error)).ok()?;
        let (place, credential) = Default::default();
        Some(Self { target: target?, tls: tls?, workspace, port, pooled, place, role, credential })
    }

    /// What a new connection needs. An open one outlives its credential, so none is fetched in between.
    pub async fn login(&self, deadline: Duration) -> Attempt<Config> {
        let api = &self.workspace.api(deadline);
        let place = self.place.get_or_try_init(|| self.target.locate(api, self.pooled)).await?;
        let role = self.role.get_or_try_init(|| async {
            api.get("/api/2.0/preview/scim/v2/Me").await?.text("/userName").map(str::to_owned)
        });
        let role = role.await?;
        let password = self.credential.get(place.issue_credential(api)).await?;
        let mut config = base_config(deadline);
        config.host(&place.host).port(self.port).dbname(&place.database).user(role).password(password.expose_secret());
        Ok(config)
    }

    pub async fn forget_credential(&self) {
        self.credential.forget().await;
    }
}

//! A statement that writes rows, as it travels to the server.

use std::sync::Arc;

use bytes::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

/// SQL whose parameters are all arrays.
pub struct Statement {
    pub sql: String,
    pub types: Vec<Type>,
}

/// A statement and its parameters, in their binary form.
#[derive(Clone)]
pub struct StatementCall {
    pub statement: Arc<Statement>,
    pub parameters: Arc<[Vec<u8>]>,
}

pub enum Outcome {
    Stored,
    /// With the server's reason.
    Refused(String),
}

pub struct Encoded<'a>(pub &'a [u8]);

/// The client library logs parameters, and rows do not belong in a log.
impl std::fmt::Debug for Encoded<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl ToSql for Encoded<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

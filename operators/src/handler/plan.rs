//! Checks a handler against its stream, and gives each actor an operator.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, Schema, SchemaRef, TimeUnit};
use async_trait::async_trait;
use swiftwater_engine::{Error, FlowContext, Operator, OperatorPlan, Result, StateIdentity};

use super::operator::{HandlerOperator, Shared};
use super::{Handler, InitialRows, Variables};
use crate::typed::{RowReader, RowWriter, name_of};

pub struct HandlerPlan<H: Handler> {
    shared: Arc<Shared<H>>,
    initial: Option<InitialRows<H>>,
    identity: Option<StateIdentity>,
}

impl<H: Handler> HandlerPlan<H> {
    /// `keys` holds the name and the column of each part of the key. Reports every mismatch.
    pub fn new(
        handler: Arc<H>,
        input: &Fields,
        keys: &[(String, usize)],
        initial: Option<InitialRows<H>>,
    ) -> Result<Self> {
        let key_field = |(name, column): &(String, usize)| input[*column].as_ref().clone().with_name(name);
        let key_schema = Arc::new(Schema::new(keys.iter().map(key_field).collect::<Fields>()));
        let parts = (
            RowReader::new(key_schema.fields()).map_err(|error| error.context("its key")),
            RowReader::new(input).map_err(|error| error.context("its input")),
            RowWriter::new().map_err(|error| error.context("its output")),
            H::EVENT_TIME.map(|name| find_event_time(name, input)).transpose(),
        );
        let of_initial = initial.as_ref().and_then(|initial| initial.key_columns(key_schema.fields()).err());
        let errors = [parts.0.as_ref().err(), parts.1.as_ref().err(), parts.2.as_ref().err(), parts.3.as_ref().err()];
        let errors = errors.into_iter().flatten().cloned().chain(check_variables(&*handler)).chain(of_initial);
        Error::all(errors).map_err(|error| error.context(format!("handler `{}`", name_of::<H>())))?;
        let shared = Shared {
            handler,
            key_columns: keys.iter().map(|&(_, column)| column).collect(),
            key_schema,
            keys: parts.0?,
            inputs: parts.1?,
            outputs: parts.2?,
            event_time_column: parts.3?,
        };
        Ok(Self { shared: Arc::new(shared), initial, identity: None })
    }

    /// A plan needs this to run. It need not describe the variables, which are checked as they are loaded.
    pub fn saved_as(self, identity: Option<StateIdentity>) -> Self {
        Self { identity, ..self }
    }

    pub fn output_schema(&self) -> SchemaRef {
        self.shared.outputs.schema()
    }
}

fn find_event_time(name: &str, input: &Fields) -> Result<usize> {
    match input.find(name) {
        Some((column, field)) if matches!(field.data_type(), DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            Ok(column)
        }
        _ => Err(Error::invalid(format!("its `EVENT_TIME` is `{name}`, and the stream has no such TIMESTAMP column"))),
    }
}

fn check_variables<H: Handler>(handler: &H) -> Vec<Error> {
    let (mut names, mut errors) = (Vec::new(), Vec::new());
    handler.state().each(&mut |variable| {
        let name = variable.name();
        let mistakes = [
            (names.contains(&name), "is declared twice"),
            (H::DROPPED.contains(&name), "is both declared and in `DROPPED`"),
            (variable.ttl_micros() == Some(0), "needs a TTL longer than 0"),
        ];
        let found = mistakes.into_iter().filter(|(applies, _)| *applies);
        errors.extend(found.map(|(_, mistake)| Error::invalid(format!("the state variable `{name}` {mistake}"))));
        names.push(name);
    });
    errors
}

#[async_trait]
impl<H: Handler> OperatorPlan for HandlerPlan<H> {
    fn describe(&self) -> String {
        let mut variables = Vec::new();
        self.shared.handler.state().each(&mut |each| variables.push(format!("{} {}", each.kind(), each.name())));
        let state = if variables.is_empty() { "no state".to_owned() } else { variables.join(", ") };
        format!("handler {} ({state})", name_of::<H>())
    }

    fn state_identity(&self) -> Option<StateIdentity> {
        self.identity.clone()
    }

    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        self.open_within(flow, count, u64::MAX).await
    }

    async fn open_within(&self, flow: &FlowContext, count: usize, bytes: u64) -> Result<Vec<Box<dyn Operator>>> {
        let mut operators: Vec<_> =
            (0..count).map(|_| HandlerOperator::new(self.shared.clone(), flow.clock.now(), bytes)).collect();
        if let Some(initial) = self.initial.as_ref().filter(|_| !flow.is_resumed) {
            let seeded = initial.seed(operators, self.shared.key_schema.fields().clone(), flow.share()).await;
            operators = seeded.map_err(|error| error.context(format!("handler `{}`", name_of::<H>())))?;
        }
        Ok(operators.into_iter().map(|operator| Box::new(operator) as _).collect())
    }
}

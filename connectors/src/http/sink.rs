//! A flow's rows as requests, at least once. A writer has one request on the way, and rows gather meanwhile.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use swiftwater_engine::{FlowContext, Parcel, Result, Sink, SinkInput, SinkPlan, SinkQueue, Work, Writer};

use super::bodies::{Packer, Target};

pub struct HttpSink(pub Arc<Target>);

#[derive(Clone)]
struct Sender(Arc<Packer>);

#[async_trait]
impl Sink for HttpSink {
    /// Sends nothing, since no request is sure to be harmless.
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        Ok(Box::new(Sender(Arc::new(Packer::new(self.0.clone(), input.schema.fields())?))))
    }
}

#[async_trait]
impl SinkPlan for Sender {
    fn describe(&self) -> String {
        self.0.target.describe()
    }

    async fn open(&self, _: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>> {
        Ok((0..count).map(|_| Box::new(self.clone()) as Box<dyn Writer>).collect())
    }
}

#[async_trait(?Send)]
impl Writer for Sender {
    async fn run(self: Box<Self>, mut queue: SinkQueue) -> Result<Infallible> {
        loop {
            let Work::Rows(first) = queue.next().await else { continue };
            let (mut rows, mut parcels) = (first.batch().len(), vec![first]);
            while rows < self.0.target.max_rows
                && let Some(Work::Rows(parcel)) = queue.try_next()
            {
                rows += parcel.batch().len();
                parcels.push(parcel);
            }
            self.deliver(&mut parcels).await?;
            parcels.into_iter().for_each(Parcel::confirm);
        }
    }
}

impl Sender {
    /// A request that is refused for what it holds is halved, until the rows at fault stand alone.
    async fn deliver(&self, parcels: &mut [Parcel]) -> Result<()> {
        let encoded = parcels.iter().map(|parcel| self.0.encode(&parcel.batch().rows)).collect::<Result<Vec<_>>>()?;
        let mut rows = Vec::new();
        for (parcel, encoded) in encoded.iter().enumerate() {
            for row in 0..parcels[parcel].batch().len() {
                match encoded.refusal(row) {
                    Some(reason) => parcels[parcel].reject(row, reason)?,
                    None => rows.push((parcel, row)),
                }
            }
        }
        let mut unsent = vec![&rows[..]];
        while let Some(rows) = unsent.pop() {
            let Some(&(parcel, row)) = rows.first() else { continue };
            let (body, count) = self.0.pack(rows.iter().map(|&(parcel, row)| encoded[parcel].values.value(row)));
            unsent.push(&rows[count..]);
            match self.0.target.send(body).await? {
                Ok(()) => {}
                Err(refusal) if !matches!(refusal.status.as_u16(), 400 | 413 | 422) => return Err(refusal.error),
                Err(refusal) if count == 1 => parcels[parcel].reject(row, refusal.error.message())?,
                Err(_) => unsent.extend([&rows[count / 2..count], &rows[..count / 2]]),
            }
        }
        Ok(())
    }
}

//! `drop_duplicates`, which is SQL's `DISTINCT ON`.

use datafusion::logical_expr::Expr;
use swiftwater_engine::{Error, Result};
use swiftwater_operators::functions::TimeFunction;

use super::{Expression, Frame, Stream, refuse_aggregates};

impl<Kind> Frame<Kind> {
    /// Keeps the first row of each key. A stream remembers keys for ever, unless its event time is one of `keys`.
    pub fn drop_duplicates(self, keys: impl IntoIterator<Item = impl Into<Expression>>) -> Result<Self> {
        self.first_of_each(keys, None)
    }

    fn first_of_each(self, keys: impl IntoIterator<Item = impl Into<Expression>>, mark: Option<Expr>) -> Result<Self> {
        let keys: Vec<_> = self.scope().list(keys)?.into_iter().map(|key| key.expr).collect();
        if keys.is_empty() {
            return Err(Error::invalid("dropping duplicates needs a key").with_help("for whole rows, give `[\"*\"]`"));
        }
        refuse_aggregates(&keys)?;
        let columns = self.relation.schema().columns().into_iter().map(Expr::Column).collect();
        self.step(|relation| {
            relation.then(|plan| plan.distinct_on(keys.into_iter().chain(mark).collect(), columns, None))
        })
    }
}

impl Stream {
    /// Keeps the first row of each key, and forgets the key once the watermark is its delay past that row's time.
    pub fn drop_duplicates_within_watermark(
        self,
        keys: impl IntoIterator<Item = impl Into<Expression>>,
    ) -> Result<Self> {
        self.first_of_each(keys, Some(TimeFunction::WithinWatermark.udf().call(Vec::new())))
    }
}

//! Memory in place of a pipeline's sources.
//!
//! Each start makes new stand-ins and gives them all that was ever pushed, as a broker would still hold it. So the
//! saved offsets stay valid, and a changed pipeline reads the same messages with its own schema.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use swiftwater_connectors::formats::JsonDecoder;
use swiftwater_connectors::local::MemorySource;
use swiftwater_engine::{Error, Result, Source, Stage};

pub struct Inputs {
    partitions: usize,
    history: Vec<Push>,
    stand_ins: Vec<StandIn>,
}

struct Push {
    source: String,
    partition: usize,
    objects: Vec<String>,
}

struct StandIn {
    name: String,
    real: Arc<dyn Source>,
    memory: MemorySource,
}

impl Inputs {
    pub fn new(partitions: usize) -> Self {
        Self { partitions, history: Vec::new(), stand_ins: Vec::new() }
    }

    pub fn stand_in<'a>(&mut self, flows: impl Iterator<Item = &'a mut Stage>) -> Result<()> {
        self.stand_ins.clear();
        for (name, source) in flows.flat_map(Stage::sources_mut) {
            *source = Arc::new(self.memory_for(name, source)?);
        }
        self.history.iter().try_for_each(|push| self.called(&push.source).try_for_each(|source| source.push(push)))
    }

    pub fn push(&mut self, source: &str, partition: usize, objects: Vec<String>) -> Result<()> {
        let mut found: Vec<_> = self.called(source).map(|found| found.real.describe()).collect();
        found.dedup();
        if found.len() != 1 {
            let known: Vec<_> =
                self.stand_ins.iter().map(|it| format!("`{}` ({})", it.name, it.real.describe())).collect();
            let how_many = if found.is_empty() { "no source is" } else { "several sources are" };
            return Err(Error::invalid(format!("{how_many} called `{source}`"))
                .with_help(format!("use the name of a view or a topic; the sources are {}", known.join(", "))));
        }
        let push = Push { source: source.to_owned(), partition, objects };
        self.called(source).try_for_each(|source| source.push(&push))?;
        self.history.push(push);
        Ok(())
    }

    /// A source that is read twice has one stand-in, under its first name.
    fn memory_for(&mut self, name: &str, real: &Arc<dyn Source>) -> Result<MemorySource> {
        if let Some(known) = self.stand_ins.iter().find(|known| Arc::ptr_eq(&known.real, real)) {
            return Ok(known.memory.clone());
        }
        let nullable = |field: &FieldRef| Field::new(field.name(), field.data_type().clone(), true);
        let schema = Schema::new(real.schema().fields().iter().map(nullable).collect::<Fields>());
        let memory = MemorySource::with_schema(Arc::new(schema), self.partitions)?;
        self.stand_ins.push(StandIn { name: name.to_owned(), real: real.clone(), memory: memory.clone() });
        Ok(memory)
    }

    /// By name if any has that name, and otherwise by a word of the description, which is where a topic appears.
    fn called(&self, name: &str) -> impl Iterator<Item = &StandIn> {
        let is_a_name = self.stand_ins.iter().any(|source| source.name == name);
        self.stand_ins.iter().filter(move |source| match is_a_name {
            true => source.name == name,
            false => source.real.describe().split([' ', ',', '`']).any(|word| word == name),
        })
    }
}

impl StandIn {
    /// A binary column, such as a message's `value`, takes the bytes of the text that it is given.
    fn push(&self, push: &Push) -> Result<()> {
        let schema = self.memory.schema();
        let as_text = |field: &FieldRef| match field.data_type() {
            DataType::Binary => Arc::new(Field::new(field.name(), DataType::Utf8, true)),
            _ => field.clone(),
        };
        let mut decoder = JsonDecoder::new(&schema.fields().iter().map(as_text).collect())?;
        for object in &push.objects {
            let misfit = |cause| Error::invalid(format!("{object} does not fit source `{}`: {cause}", push.source));
            decoder.push(object.as_bytes()).map_err(misfit)?;
        }
        let columns =
            decoder.finish().into_iter().zip(schema.fields()).map(|(column, field)| cast(&column, field.data_type()));
        self.memory.push(push.partition, RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
    }
}

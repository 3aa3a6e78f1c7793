//! What a [test](crate::testing) needs of a pipeline, to run it without writing anywhere real.

use std::path::Path;
use std::sync::Arc;

use swiftwater_engine::Sink;
use swiftwater_engine::progress::Listener;

use super::{Pipeline, Target};

impl Pipeline {
    /// Moves every checkpoint into `storage`, and replaces each sink with what `stand_in` gives for its name.
    pub(crate) fn redirect(&mut self, storage: &Path, mut stand_in: impl FnMut(&str) -> Arc<dyn Sink>) {
        self.storage = Some(storage.to_owned());
        self.tables.clear();
        for (name, target) in &mut self.sinks {
            *target = Target { sink: stand_in(name), checkpoint_location: None };
        }
    }

    pub(crate) fn listeners(&self) -> &[Arc<dyn Listener>] {
        &self.listeners
    }
}
